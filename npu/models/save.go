package models

import (
	"fmt"
	"path/filepath"
	"strings"

	"npulab/npu"
	"npulab/npu/models/internal/onnxsave"
)

// Save writes g as an ONNX model of opset 21. Weights of over 2 GiB in all go to
// a second file, path + ".data". Weights that have no values become inputs.
func Save(path string, g *npu.Graph) error {
	if path == "" {
		return errNoName
	}
	if extension := filepath.Ext(path); extension != "" && !strings.EqualFold(extension, ".onnx") {
		return fmt.Errorf("cannot write %s: graphs are saved as ONNX only; end the name in .onnx", path)
	}
	return onnxsave.Save(path, g)
}
