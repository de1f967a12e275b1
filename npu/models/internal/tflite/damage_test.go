package tflite_test

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu/models"
	"npulab/npu/models/internal/tflite"
)

// decodeAnything fails on a panic, on a graph that is faulty, and on a message that is of no use.
func decodeAnything(t *testing.T, data []byte) error {
	g, err := tflite.Decode(data, "m", nil)
	if err == nil {
		if _, err := g.Primitives(); err != nil {
			t.Errorf("the graph is faulty: %v", err)
		}
	} else if text := err.Error(); strings.Contains(text, "runtime error") || strings.Contains(text, "%!") {
		t.Errorf("the message is %q", text)
	}
	return err
}

func FuzzDecode(f *testing.F) {
	for _, path := range keptCases() {
		f.Add(must(os.ReadFile(path)))
	}
	f.Fuzz(func(t *testing.T, data []byte) { _ = decodeAnything(t, data) })
}

// Nearly all of a FlatBuffer is words of four bytes, which a fuzzer that changes bytes is slow to find.
func TestChangedWordsAreRefusedOrRead(t *testing.T) {
	paths, rounds := keptCases(), 150
	if *more != "" {
		paths = must(filepath.Glob(*more))
	}
	words := []int32{0, 1, 2, 3, 5, 9, -1, -2, 1 << 8, 1 << 16, 1 << 24, 9 << 24, 1 << 20, 1<<31 - 1, -1 << 31, 0x7f7fffff}
	random := rand.New(rand.NewPCG(1, 2))
	for _, path := range paths {
		sound := must(os.ReadFile(path))
		t.Run(filepath.Base(path), func(t *testing.T) {
			for range rounds {
				data := slices.Clone(sound)
				for range 1 + random.IntN(2) {
					binary.LittleEndian.PutUint32(data[4*random.IntN(len(data)/4):], uint32(words[random.IntN(len(words))]))
				}
				_ = decodeAnything(t, data)
			}
		})
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for _, path := range written(t, "faults.py") {
		want := string(must(os.ReadFile(path + ".error")))
		if _, err := models.Load(path); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("the error is %v, and lacks %q", err, want)
		}
	}
}

func TestAFileThatIsCutShortIsRefused(t *testing.T) {
	sound := must(os.ReadFile("testdata/kept/network-int8.tflite"))
	const unread = 8 // The first thing written, which lies last, may be padding or a field that no reader needs.
	for size := range len(sound) - unread {
		if err := decodeAnything(t, sound[:size]); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("with %d of %d bytes, the error is %v", size, len(sound), err)
		}
	}
}
