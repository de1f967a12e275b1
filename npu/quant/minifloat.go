package quant

import (
	"cmp"
	"errors"
	"fmt"

	"npulab/npu"
	"npulab/npu/precision"
	"npulab/npu/quant/internal/solve"
)

func (s Scheme) isMinifloat() bool { return s == FP8 || s.isMicroscaled() }

func (s Scheme) isMicroscaled() bool { return s == MXFP8 || s == MXFP4 }

// types returns those of the scheme's weights of the given width, and of their scales.
func (s Scheme) types(bits int) (elements, scales npu.DType) {
	choices, scales := map[int]npu.DType{4: npu.I4, 8: npu.I8}, npu.F32
	if s.isMinifloat() {
		choices = map[int]npu.DType{4: npu.E2M1, 8: npu.E4M3}
	}
	if s.isMicroscaled() {
		scales = npu.E8M0
	}
	return choices[bits], scales
}

func (s *settings) checkMinifloats() error {
	switch {
	case s.scheme.isMicroscaled() && (s.perTensor || s.evenGroups || s.hasGroup && s.group == 0):
		return fmt.Errorf("%v has a scale for each block of one size; for other scales, choose fp8", s.scheme)
	case s.scheme.isMinifloat() && (s.integers || s.zeroPoints || s.equalize || s.pairs):
		return fmt.Errorf("%v takes no integer activations, zero points, equalizing or activation products; for those, choose w8a8", s.scheme)
	case s.scheme.isMicroscaled() && s.ranging != dynamic:
		return fmt.Errorf("%v finds its scales at run time; for fixed ones, choose fp8", s.scheme)
	case s.scheme == FP8 && s.ranging > minMax:
		return errors.New("fp8 gains no digits by clipping; choose --activations minmax or dynamic (in Go, quant.MinMax or quant.Dynamic)")
	}
	return nil
}

// fp8Format fixes the scale of an activation with the given peak. A float loses no digits by leaving room for larger values.
func fp8Format(peak float64) *format {
	const room = 2
	top := npu.E4M3.Largest()
	return &format{scales: []float32{solve.ScaleFor(room*peak, top)}, peakSteps: top, floorSteps: top}
}

// input returns the operand of a layer whose weights have the given form, from its floats x.
func (r *rewriter) input(l layer, x *npu.Value, w *weights, f *form) quantized {
	if !r.scheme.isMinifloat() {
		return r.activation(l, x, w.input)
	}
	to := npu.E4M3
	if r.scheme == MXFP4 {
		to = f.elements
	}
	if l.readsPixels() || r.scheme.isMicroscaled() && !l.hasWholeBlocks(f.group) {
		to = 0
	}
	u := use{l.activation, w.input, fmt.Sprint(to, r.scaleAxes(l))}
	if _, ok := r.activations[u]; !ok {
		x = r.transform(x, u.role, w.input, l.name())
		r.g.Within(precision.Quantizer(l.name()), func() *npu.Value {
			r.activations[u] = r.inMinifloats(l, x, to, f.group, w.input.fixed)
			return r.activations[u].values
		})
	}
	return r.activations[u]
}

// inMinifloats gives x a fixed scale, or one for each row or sample, or for each block of an MX format. With no type, it gets 16 bits.
func (r *rewriter) inMinifloats(l layer, x *npu.Value, to npu.DType, block int, fixed *format) quantized {
	switch role := l.activation.role; {
	case to == 0 && x.DType().Bits() == 16:
		return quantized{values: x}
	case to == 0:
		return quantized{values: precision.Impose(x, npu.BF16, precision.ByOption, false)}
	case r.scheme.isMicroscaled():
		microscale := npu.Microscale
		if r.clip && to.Bits() == 8 { // The standard scale may take an eighth off a peak, which is more than 8 bits round away.
			microscale = npu.MicroscaleUnclipped
		}
		elements, scales := microscale(channelsLast(x, role), to, block)
		return quantized{values: channelsBack(elements, role), scales: channelsBack(scales, role)}
	}
	x = npu.Cast(x, npu.F32)
	if fixed != nil {
		scale, attrs := r.number(float64(fixed.scales[0])), npu.Attrs{"to": to}
		if fixed.peakSteps > 0 {
			attrs[precision.CalibratedPeak] = fixed.peakSteps
		}
		return quantized{values: r.g.Apply("Saturate", attrs, npu.Div(x, scale)), scales: scale}
	}
	scales := r.divisor(npu.Div(npu.ReduceAbsMax(x, r.scaleAxes(l)...), r.number(to.Largest())))
	return quantized{values: npu.Saturate(npu.Div(x, scales), to), scales: scales}
}

// readsPixels reports whether a layer's input has the few channels of an image, whose 8 bits a minifloat would cut to 4.
func (l layer) readsPixels() bool { return l.weights.role == ofConv && l.layout().channels() <= 4 }

// hasWholeBlocks reports whether the blocks of a layer's sums are blocks of its input's channels. Those of a
// convolution may otherwise span pixels, and each of its patches would need scales of its own.
func (l layer) hasWholeBlocks(block int) bool {
	at := l.layout()
	return l.weights.role != ofConv || at.width%block == 0 || at.width == at.k && at.stack == 1
}

// blockSize is the group of an MX scheme.
func (s *settings) blockSize() int { return cmp.Or(s.group, npu.MXBlock) }
