// Package textfile reads the IR texts that users give, and finds the weights that those leave out.
package textfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"npulab/internal/fileio"
	"npulab/internal/lex"
	"npulab/npu"
	"npulab/npu/internal/graphtext"
	"npulab/npu/models/npy"
)

// Beside returns the weights in the file that a text names, or nil if it names none. It reads the file when first asked.
func Beside(text *lex.Text) graphtext.Weights {
	if text.Weights == "" {
		return nil
	}
	if !filepath.IsLocal(text.Weights) {
		text.Failf("the weights %q must be in the text's folder, or under it", text.Weights)
	}
	path := filepath.Join(filepath.Dir(text.File), text.Weights)
	if err := fileio.Note(path); err != nil {
		text.Failf("its weights: %v", err)
	}
	read := sync.OnceValues(func() (npu.Feed, error) { return readArchive(path) })
	return func(name string, dtype npu.DType, shape npu.Shape) (*npu.Tensor, error) {
		arrays, err := read()
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("the weights %s are missing; put them back, or delete the text's `weights` line to time it without them", path)
		} else if err != nil {
			return nil, fmt.Errorf("the weights %s: %w", path, err)
		}
		return Arrays(path, arrays)(name, dtype, shape)
	}
}

func readArchive(path string) (npu.Feed, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	f, err := fileio.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return npy.ReadArchive(f, info.Size())
}

// ReadGraph is [graphtext.Read]. With no weights, it takes those that the text names.
func ReadGraph(text *lex.Text, weights graphtext.Weights) *npu.Graph {
	if weights == nil {
		weights = Beside(text)
	}
	return graphtext.Read(text, weights)
}

// ParseGraph is [ReadGraph] for a whole text.
func ParseGraph(file, source string, weights graphtext.Weights) (g *npu.Graph, err error) {
	err = lex.Parse(file, source, func(text *lex.Text) {
		if text.Level != lex.Graph {
			text.Failf("it holds a %s, which is below the level of graphs; use `npusim compile` or `npusim profile`, or in Go compiler.CompileFile", text.Level)
		}
		g = ReadGraph(text, weights)
	})
	return g, err
}
