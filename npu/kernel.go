package npu

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/lists"
)

// Kernel is a user's code as an operator. Package custom makes them. Do not
// change one that is registered.
//
// A kernel gives one [Op] for each of its outputs, named as in "gelu@1a2b3c4d".
// The digits are a digest of the code, so such a name never changes its
// meaning: a graph or a program keeps the kernel that it was built with.
type Kernel struct {
	Name string
	// In and Out are the operands. With no axes in any, the kernel is element-wise.
	In, Out []Operand
	// SparseIn and SparseOut, if not nil, mark the operands of which it may touch only a part, as a gather and an update in place do.
	SparseIn, SparseOut []bool

	// Code is what a file keeps of the kernel, in the format that Form names.
	Form string
	Code []byte
	// Unchecked, if set, is Code without the parts that only find faults. The digest is of that.
	Unchecked []byte
	// Unsaved says why Code is only enough to time the kernel, if that is so.
	Unsaved string

	// Run fills out with one of the outputs. Each slice holds the same number of
	// rows, of the inputs' shapes in rows; rows is nil if the kernel is element-wise.
	// It may be called from several goroutines.
	Run func(ctx context.Context, output int, out []float64, in [][]float64, rows []Shape) error
	// Work returns the cost of one row, or of one element.
	Work func(rows []Shape) (Work, error)

	// A kernel that tiles itself has these in place of Run and Work. Infer is its
	// shape rule, Tensors evaluates it for cpu_ref, and Body is for the compiler.
	Infer   func(output int, in []*Value, attrs Attrs) (DType, Shape, error)
	Tensors func(ctx context.Context, output int, out *Tensor, in []*Tensor, attrs Attrs) error
	Body    any
	// Specialize, if set, is all that a kernel needs. Applying the kernel applies the one that it returns.
	Specialize func(in []*Value, attrs Attrs) (*Kernel, error)

	ops []*Op
}

// Operand is an input or an output of a kernel.
type Operand struct {
	// DType may be zero. An input then takes any float, and an output has the widest input's type.
	DType DType
	// Axes are the last axes of the tensor, which the kernel sees whole: a row.
	// Each is a name or a number. The axes before them broadcast, as in NumPy's
	// generalized ufuncs.
	Axes []string
}

// String gives the form "f32[h,w]".
func (o Operand) String() string {
	text := "float"
	if o.DType != 0 {
		text = o.DType.String()
	}
	if len(o.Axes) > 0 {
		text += "[" + strings.Join(o.Axes, ",") + "]"
	}
	return text
}

// Work is the cost of a kernel: operations that were counted, or declared cycles.
type Work struct {
	Counted []Count
	// Declared is in the cycles of one lane.
	Declared float64
}

// Count is how often a kernel does the work of a built-in operator, or of a [Class].
type Count struct {
	Name  string
	Times float64
}

// String says where the cost comes from, and what it is.
func (w Work) String() string {
	if w.Declared > 0 {
		return fmt.Sprintf("declared: %.6g cycles", w.Declared)
	}
	return "counted: " + strings.Join(lists.Map(w.Counted, func(c Count) string { return fmt.Sprintf("%.4g %s", c.Times, c.Name) }), " + ")
}

// Elementwise reports whether each result depends only on the same element of each input.
func (k *Kernel) Elementwise() bool {
	hasAxes := func(o Operand) bool { return len(o.Axes) > 0 }
	return k.Infer == nil && k.Specialize == nil && !slices.ContainsFunc(k.In, hasAxes) && !slices.ContainsFunc(k.Out, hasAxes)
}

// Signature gives the form "f32[n], f32[n] -> f32[n]".
func (k *Kernel) Signature() string {
	list := func(operands []Operand) string { return strings.Join(lists.Map(operands, Operand.String), ", ") }
	return list(k.In) + " -> " + list(k.Out)
}

// String describes the kernel in a line.
func (k *Kernel) String() string {
	if k == nil {
		return "<no kernel>"
	}
	text := fmt.Sprintf("kernel %s: %s (%s)", k.Name, k.Signature(), k.Form)
	if k.Elementwise() {
		work, err := k.Work(nil)
		if err != nil {
			return text + "; " + strings.TrimPrefix(err.Error(), "kernel "+k.Name+": ")
		}
		text += fmt.Sprintf("; %v an element", work)
	}
	return text
}

// Apply adds the kernel to its inputs' graph, and returns its first output.
// A float of another type than the kernel declares is cast.
func (k *Kernel) Apply(in ...*Value) *Value { return apply(k.ops[0].Name, nil, in...) }

// ApplyAll is [Kernel.Apply] for all of the outputs. The kernel runs once for each that is used.
func (k *Kernel) ApplyAll(in ...*Value) []*Value {
	out := []*Value{k.Apply(in...)}
	if first := out[0]; first != nil && first.op.Kernel != nil {
		k = first.op.Kernel // it may have been specialized
	}
	for _, op := range k.ops[1:] {
		out = append(out, apply(op.Name, nil, in...))
	}
	return out
}

// Ops returns the operator of each output.
func (k *Kernel) Ops() []*Op { return slices.Clone(k.ops) }
