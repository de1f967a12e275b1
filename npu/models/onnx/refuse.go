package onnx

import (
	"fmt"

	"npulab/internal/abort"
)

// refuse unwinds from deep in the file or in an importer to [Decode], which returns its error.
func refuse(format string, args ...any) { abort.Withf(format, args...) }

func refuseDamaged(format string, args ...any) {
	refuse("the file is damaged: %s; download or export it again", fmt.Sprintf(format, args...))
}

func refuseTruncated(format string, args ...any) {
	refuse("the file is truncated: %s; download or export it again", fmt.Sprintf(format, args...))
}
