package models

import (
	"io"
	"path/filepath"
	"strings"

	"npulab/internal/strictyaml"
	"npulab/npu"
	"npulab/npu/models/internal/spec"
)

func isSpec(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".yaml" || extension == ".yml"
}

func loadSpec(path string, f *file, s settings) (*npu.Graph, error) {
	text, err := io.ReadAll(io.NewSectionReader(f, 0, strictyaml.MaxBytes+1))
	if err != nil {
		return nil, err
	}
	return spec.Parse(path, text, spec.Options{Name: modelName(path), Shapes: s.shapes, ReadArrays: func(weights string) (npu.Feed, error) {
		if weights = filepath.FromSlash(strings.ReplaceAll(weights, `\`, "/")); !filepath.IsAbs(weights) {
			weights = filepath.Join(filepath.Dir(path), weights)
		}
		return ReadArrays(weights)
	}})
}
