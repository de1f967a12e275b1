package npu

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"npulab/internal/lists"
)

// maxRowElements bounds what a kernel is handed at once.
const maxRowElements = 1 << 22

// Rows returns the part of each input's shape that the kernel sees whole, or nil if it is element-wise.
func (k *Kernel) Rows(in []*Value) []Shape {
	if k.Elementwise() {
		return nil
	}
	rows := make([]Shape, len(in))
	for i, v := range in {
		rows[i] = slices.Clone(v.shape[max(len(v.shape)-len(k.In[i].Axes), 0):])
	}
	return rows
}

// OutputRows checks the shapes of the inputs' rows, and returns those of the outputs'.
func (k *Kernel) OutputRows(rows []Shape) ([]Shape, error) {
	if len(rows) != len(k.In) {
		return nil, fmt.Errorf("it takes %d inputs, not %d", len(k.In), len(rows))
	}
	sizes := map[string]int{}
	size := func(axis string) int {
		if n, err := strconv.Atoi(axis); err == nil {
			return n
		}
		return sizes[axis]
	}
	for i, o := range k.In {
		if len(rows[i]) != len(o.Axes) {
			return nil, fmt.Errorf("its input %d must be %v, but has %d axes", i+1, o, len(rows[i]))
		}
		for a, axis := range o.Axes {
			if want := size(axis); want != 0 && want != rows[i][a] {
				return nil, fmt.Errorf("its input %d is %v, so that axis must have size %d, but the shape ends in %v", i+1, o, want, rows[i])
			}
			sizes[axis] = rows[i][a]
		}
	}
	out := lists.Map(k.Out, func(o Operand) Shape { return lists.Map(o.Axes, size) })
	for _, row := range slices.Concat(rows, out) {
		if row.check(1) != nil || row.Len() > maxRowElements {
			return nil, fmt.Errorf("a kernel's row must have from 1 to %d elements, and %v does not", maxRowElements, row)
		}
	}
	return out, nil
}

// castInputs converts the floats whose type is not the declared one.
func (k *Kernel) castInputs(in []*Value) {
	for i, v := range in[:min(len(in), len(k.In))] {
		if want := k.In[i].DType; v != nil && want.IsFloat() && v.dtype.IsFloat() {
			in[i] = Cast(v, want)
		}
	}
}

func (k *Kernel) shape(output int, in []*Value, attrs Attrs) (DType, Shape, error) {
	if k.Infer != nil {
		return k.Infer(output, in, attrs)
	}
	if len(attrs) > 0 {
		return 0, nil, errors.New("a kernel takes no attributes; pass them as constant inputs")
	}
	dtype, err := k.resultType(output, in)
	if err != nil {
		return 0, nil, err
	}
	rows, out := k.Rows(in), make([]Shape, len(k.Out))
	if rows != nil {
		if out, err = k.OutputRows(rows); err != nil {
			return 0, nil, err
		}
	}
	var leading Shape
	for i, v := range in {
		if leading, err = broadcast(leading, v.shape[:len(v.shape)-len(k.In[i].Axes)]); err != nil {
			return 0, nil, err
		}
	}
	return dtype, slices.Concat(leading, out[output]), nil
}

func (k *Kernel) resultType(output int, in []*Value) (DType, error) {
	var widest DType
	for i, v := range in {
		switch want := k.In[i].DType; {
		case want == 0 && !v.dtype.IsFloat(), want != 0 && want != v.dtype:
			return 0, fmt.Errorf("its input %d must be %v, not %v; use Cast first", i+1, k.In[i], v.dtype)
		case !v.dtype.IsFloat():
		case v.dtype.Bits() > widest.Bits():
			widest = v.dtype
		case v.dtype.Bits() == widest.Bits() && v.dtype != widest:
			widest = F32 // holds both of the 16-bit types
		}
	}
	switch {
	case k.Out[output].DType != 0:
		return k.Out[output].DType, nil
	case widest == 0:
		return F32, nil
	}
	return widest, nil
}
