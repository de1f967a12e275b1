package onnx

import "fmt"

// refusal unwinds from deep in the file or in an importer to [Decode], which
// returns its error. Nothing else is recovered.
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func refuseDamaged(format string, args ...any) {
	refuse("the file is damaged: %s; download or export it again", fmt.Sprintf(format, args...))
}

func refuseTruncated(format string, args ...any) {
	refuse("the file is truncated: %s; download or export it again", fmt.Sprintf(format, args...))
}
