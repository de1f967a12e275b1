package jsonout

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestOnlySpacingChanges(t *testing.T) {
	record := map[string]any{"a \"key\"\n<": "],{", "n": int64(1) << 62}
	for _, c := range []struct {
		value any
		lines int
	}{
		{nil, 1}, {[]int{}, 1}, {strings.Repeat("x", 1000), 1}, {record, 4},
		{map[string]any{"few": []any{record, record}, "many": slices.Repeat([]any{record}, 50)}, 55},
	} {
		text, err := Marshal(c.value)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := json.Marshal(c.value)
		var got bytes.Buffer
		if err := json.Compact(&got, text); err != nil || !bytes.Equal(got.Bytes(), want) || bytes.Count(text, []byte("\n")) != c.lines {
			t.Errorf("got %s (%v), want %s on %d lines", text, err, want, c.lines)
		}
	}
}
