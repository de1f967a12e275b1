package models

import (
	"fmt"

	"npulab/npu"
	"npulab/npu/precision"
)

// DType gives the model's weights and activations a float type: F32, F16 or BF16.
// Without it, or with 0, a model keeps the type of its file.
func DType(dtype npu.DType) Option { return func(s *settings) { s.dtype = dtype } }

func (s settings) checkDType() error {
	if s.dtype != 0 && (!s.dtype.IsFloat() || s.dtype == npu.F64) {
		return fmt.Errorf("a model's type can be f32, f16 or bf16, not %v; for integers, quantize it", s.dtype)
	}
	return nil
}

// converted takes the results of loading a graph that is not a language model, and applies [DType].
// Every such graph passes through here. A language model is built in its type instead.
func (s settings) converted(g *npu.Graph, err error) (*npu.Graph, error) {
	if err != nil || s.dtype == 0 {
		return g, err
	}
	return precision.Convert(g, s.dtype)
}
