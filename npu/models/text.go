package models

import (
	"errors"

	"npulab/internal/fileio"
	"npulab/npu"
	"npulab/npu/internal/textfile"
)

// loadText reads a graph as it prints. Its errors name the file and the line.
func loadText(path string, s settings) (*npu.Graph, error) {
	if len(s.shapes) > 0 {
		return nil, inFile(path, errors.New("a graph's text has no open sizes; edit the shapes in it"))
	}
	source, err := fileio.ReadText(path)
	if err != nil {
		return nil, err
	}
	return textfile.ParseGraph(path, source, nil)
}
