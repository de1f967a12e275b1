package spec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
)

func conv(s *site) *npu.Value { return s.convolve(s.Channels, cmp.Or(s.Groups, 1)) }

func depthwise(s *site) *npu.Value { return s.convolve(cmp.Or(s.Channels, s.size(1)), s.size(1)) }

func (s *site) convolve(outputs, groups int) *npu.Value {
	kernel, window := s.window([]int{1})
	if s.size(1)%groups != 0 || outputs%groups != 0 {
		s.fail("", "%d input and %d output channels do not both divide into %d groups", s.size(1), outputs, groups)
	}
	window.Groups = groups
	filter := append(npu.Shape{s.size(1) / groups}, kernel...)
	w := s.weight("weight", byFanIn(filter.Len()), append([]int{outputs}, filter...)...)
	return npu.Conv(s.x, w, s.bias("bias", s.loadBias("bias", outputs), outputs), window)
}

func pool(op func(*npu.Value, []int, npu.Window) *npu.Value) func(*site) *npu.Value {
	return func(s *site) *npu.Value {
		kernel, window := s.window(s.Kernel)
		window.CountPads = true
		return op(s.x, kernel, window)
	}
}

func globalAveragePool(s *site) *npu.Value {
	return npu.ReduceMean(s.x, lists.Indices(s.x.Shape())[2:]...)
}

func (s *site) window(defaultStride []int) (kernel []int, w npu.Window) {
	sizes := s.x.Shape()[2:]
	perAxis := func(key string, values, fallback []int) []int {
		if len(values) == 0 {
			values = fallback
		}
		if len(values) == len(sizes) {
			return values
		}
		if len(values) != 1 {
			s.fail(key, "give one number, or one for each of the input's %d spatial axes", len(sizes))
		}
		return slices.Repeat(values[:1], len(sizes))
	}
	kernel = perAxis("kernel", s.Kernel, nil)
	w.Strides, w.Dilations = perAxis("stride", s.Stride, defaultStride), perAxis("dilation", s.Dilation, []int{1})
	w.Pads = s.pads(sizes, kernel, w)
	return kernel, w
}

// pads returns those before each axis, and then those after.
func (s *site) pads(sizes, kernel []int, w npu.Window) []int {
	n := len(sizes)
	pads := make([]int, 2*n)
	switch strings.ToLower(strings.Join(s.Padding, " ")) {
	case "", "valid":
		return pads
	case "same":
		for a, size := range sizes {
			total := max(0, (size-1)/w.Strides[a]*w.Strides[a]+(kernel[a]-1)*w.Dilations[a]+1-size)
			pads[a], pads[n+a] = total/2, total-total/2
		}
		return pads
	}
	for i := range pads {
		var err error
		pads[i], err = strconv.Atoi(s.Padding[i%len(s.Padding)])
		if err != nil || pads[i] < 0 || pads[i] > maxSize || !slices.Contains([]int{1, n, 2 * n}, len(s.Padding)) {
			s.fail("padding", "give same, valid, a number from 0 up, or a list of %d or %d of them", n, 2*n)
		}
	}
	return pads
}
