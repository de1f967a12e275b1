// Package reading has what the readers of ONNX and TFLite share: a budget, the folding of
// shapes, and operators written as views. At a fault its functions call [abort.With].
package reading

import (
	"errors"
	"fmt"
	"strings"

	"npulab/internal/abort"
	"npulab/npu"
)

// graphFault is an error of package npu, which names its node.
type graphFault struct{ error }

// Valid refuses a value whose operands did not fit. Call it before relying on a shape.
func Valid(v *npu.Value) *npu.Value {
	if v.DType() == 0 {
		abort.With(graphFault{errors.Unwrap(v.Graph().Err())})
	}
	return v
}

// Locate adds the operator that was being read to an error that does not name it.
func Locate(err error, source npu.Source) error {
	if _, located := err.(graphFault); located || err == nil { //nolint:errorlint // it is never wrapped
		return err
	}
	return fmt.Errorf("node %q (%s): %w", source.Name, source.Type, err)
}

// RefuseDamaged stops at a file that no exporter would have written.
func RefuseDamaged(format string, args ...any) {
	abort.Withf("the file is damaged: %s; download or export it again", fmt.Sprintf(format, args...))
}

// ExampleSize stands for an open size in a message.
const ExampleSize = 224

// RefuseOpen stops at an input whose shape the caller must give. what says what it has instead.
func RefuseOpen(input, what string, example []int) {
	abort.Withf("the input %q has %s; set its sizes, as in --shape %s=%s or models.Shape(%q, %s)",
		input, what, Printable(input), Join(example, "x"), input, Join(example, ", "))
}

// Join writes sizes with a separator between them.
func Join(sizes []int, separator string) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(sizes), "[]"), " ", separator)
}

// Printable escapes a name from a file that is shown without quotes.
func Printable(name string) string { return strings.Trim(fmt.Sprintf("%.80q", name), `"`) }
