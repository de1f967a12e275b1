package npu

import (
	"fmt"

	"gonum.org/v1/gonum/dsp/fourier"

	"npulab/internal/memory"
)

// DFT transforms [..., n, 2] along n; the last axis holds real and imaginary parts.
// It is not a product with a table of sines, which quantization would take for weights.
func init() {
	register(KindTensor, &Op{Name: "DFT", Class: Transcendental, floatOnly: true, inputs: 1, shape: dftShape, Tensors: dft})
}

func dftShape(in []*Value, _ Attrs) (DType, Shape, error) {
	shape := in[0].Shape()
	if len(shape) < 2 || shape[len(shape)-1] != 2 {
		return 0, nil, fmt.Errorf("its input must be [..., n, 2], with real and imaginary parts last, not %v", shape)
	}
	return in[0].dtype, shape, nil
}

func dft(out *Tensor, in []*Tensor, _ Attrs) error {
	n := out.shape[len(out.shape)-2]
	transform, parts, signal := fourier.NewCmplxFFT(n), memory.Must[float64](2*n), memory.Must[complex128](n)
	for first := 0; first < out.Len(); first += len(parts) {
		out.dtype.Decode(parts, in[0].data, first)
		for i := range signal {
			signal[i] = complex(parts[2*i], parts[2*i+1])
		}
		for i, c := range transform.Coefficients(signal, signal) {
			parts[2*i], parts[2*i+1] = real(c), imag(c)
		}
		out.dtype.Encode(out.data, first, parts)
	}
	return nil
}
