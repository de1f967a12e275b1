package gguf_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"npulab/npu/models/internal/gguf"
)

func TestPartsMustMakeOneModel(t *testing.T) {
	part := func(number, tensors int, tensor string) []byte {
		head := file(1, 3, "split.no", 4, number, "split.count", 4, 2, "split.tensors.count", 4, tensors, tensor, 1, uint64(1), 0, uint64(0))
		return append(head, make([]byte, 36)...)
	}
	const first, second = "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"
	for words, files := range map[string]map[string][]byte{
		"<nil> 2":                        {first: part(0, 2, "a"), second: part(1, 2, "b")},
		"part 1 of 2, " + first:          {second: part(1, 2, "b")},
		"says that it is part 2 of 2":    {first: part(1, 2, "a"), second: part(1, 2, "b")},
		`"a" is in an earlier part`:      {first: part(0, 2, "a"), second: part(1, 2, "a")},
		"have 2 tensors, not 3":          {first: part(0, 3, "a"), second: part(1, 3, "b")},
		"give the parts their names bac": {"m.gguf": part(0, 2, "a")},
	} {
		name := second
		if files[name] == nil {
			name = "m.gguf"
		}
		f, err := gguf.Open(name, func(name string) (*gguf.File, error) {
			if files[name] == nil {
				return nil, fs.ErrNotExist
			}
			return gguf.Parse(files[name])
		})
		got := fmt.Sprint(err)
		if err == nil {
			got += fmt.Sprint(" ", len(f.Tensors))
		}
		if !strings.Contains(got, words) {
			t.Errorf("got %q, want %q", got, words)
		}
	}
}
