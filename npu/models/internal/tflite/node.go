package tflite

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/models/internal/reading"
)

// node is an operator of the file while it is read.
type node struct {
	*builder
	source          npu.Source
	stored, options table
	inputs          []int // of tensors; -1 for one that is left out
	outputs         []*tensor
}

// importer returns an operator's first result, and gives any others to [node.setOutput].
type importer func(*node) *npu.Value

func (b *builder) importOperator(stored table) {
	n := &node{builder: b, stored: stored, options: stored.child(operatorOptions, "the options of "+stored.what), inputs: b.ints(stored, operatorInputs)}
	outputs := b.ints(stored, operatorOutputs)
	if len(outputs) == 0 {
		reading.RefuseDamaged("%s has no outputs", stored.what)
	}
	b.budget.Afford(reading.NodeCost * (len(n.inputs) + len(outputs))) // each may become a node
	for _, index := range outputs {
		n.outputs = append(n.outputs, b.tensor(index))
	}
	// The converter joins the names of all that it has fused.
	first, _, _ := strings.Cut(n.outputs[0].name, ";")
	n.source = npu.Source{Name: b.layers.unique(cmp.Or(first, stored.what)), Type: b.operatorName(stored)}
	err := abort.Try(func() {
		n.setOutput(0, b.graph.Within(n.source, func() *npu.Value { return importers[n.source.Type](n) }))
		if slices.ContainsFunc(n.outputs, func(t *tensor) bool { return t.value == nil }) {
			reading.RefuseDamaged("it has %d outputs, which is too many", len(outputs))
		}
	})
	abort.Check(reading.Locate(err, n.source))
}

func (n *node) setOutput(i int, v *npu.Value) {
	if i >= len(n.outputs) {
		reading.RefuseDamaged("its output %d is missing", i+1)
	}
	t := n.outputs[i]
	// A file may leave a result's shape out, or give 1 for each size that is open.
	stated := len(t.shape) > 0 && !n.resized && !slices.Contains(t.signature, -1)
	switch valid(v); {
	case t.value != nil:
		reading.RefuseDamaged("the tensor %q is made twice", t.name)
	case v.DType() != t.heldType():
		refuse("a result of %v is not supported for its inputs, which give %v", t.dtype, v.DType())
	case stated && v.Shape().Len() != t.shape.Len():
		reading.RefuseDamaged("its result has the shape %v, but the file says %v", v.Shape(), t.shape)
	}
	n.budget.PayFor(v)
	if v.DType() == npu.I32 || v.DType() == npu.I64 { // It may be a shape. Folding at once keeps long chains linear.
		if known := n.budget.Fold(v); known != nil {
			v = n.graph.Const(t.name, known)
		}
	}
	t.value, t.shape, t.source = v, v.Shape(), n.source
}

// setOutputs sets all results but the first, which it returns.
func (n *node) setOutputs(values ...*npu.Value) *npu.Value {
	for i, v := range values[1:] {
		n.setOutput(i+1, v)
	}
	return values[0]
}

func (n *node) has(i int) bool { return i < len(n.inputs) && n.inputs[i] != -1 }

func (n *node) input(i int) *tensor {
	if !n.has(i) {
		refuse("its input %d is missing", i+1)
	}
	t := n.tensor(n.inputs[i])
	n.budget.Spend(len(t.scales)) // Any number of operators may go through them.
	return t
}

// in returns an input in its held type.
func (n *node) in(i int) *npu.Value { return n.value(n.input(i)) }

// ofRank is [node.in] for an input whose number of axes is fixed.
func (n *node) ofRank(i, rank int) *npu.Value {
	x := n.in(i)
	if len(x.Shape()) != rank {
		refuse("its input %d must have %d axes, but has the shape %v", i+1, rank, x.Shape())
	}
	return x
}

func (n *node) fixed(i int) affine.Fixed {
	if !n.input(i).quantized() {
		refuse("its input %d is %v, which is not supported for a result of %v", i+1, n.input(i).dtype, n.outputs[0].dtype)
	}
	return affine.Fixed{Values: n.in(i), Format: n.input(i).format()}
}

func (n *node) quantized() bool { return n.outputs[0].quantized() }

// format is that of the first result.
func (n *node) format() affine.Format { return n.outputs[0].format() }

// constantInts returns an input that must be known while loading.
func (n *node) constantInts(i int) []int {
	t := n.input(i)
	if t.value == nil && slices.Contains(t.shape, 0) {
		return nil
	}
	known := n.budget.Fold(t.stored(n.value(t)))
	if known == nil {
		refuse("its input %d, %q, must be a small constant, since shapes cannot depend on data", i+1, t.name)
	}
	return reading.Integers(known)
}

// exactly is [node.constantInts] for an input whose length is fixed.
func (n *node) exactly(i, count int) []int {
	values := n.constantInts(i)
	if len(values) != count {
		refuse("its input %d must hold %d numbers, not %d", i+1, count, len(values))
	}
	if slices.ContainsFunc(values, func(v int) bool { return v != int(int32(v)) }) {
		refuse("its input %d, %v, must fit in 32 bits", i+1, values)
	}
	return values
}

// resolveAxis counts a negative axis from the end.
func resolveAxis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		refuse("there is no axis %d among %d", axis, rank)
	}
	return (axis + rank) % rank
}

// activation is the range that a fused activation keeps results in.
type activation struct{ least, largest float64 }

var (
	unbounded = activation{math.Inf(-1), math.Inf(1)}
	relu      = activation{0, math.Inf(1)}
	// activations is in the order of their codes.
	activations = []activation{unbounded, relu, {-1, 1}, {0, 6}}
)

const tanhActivation = 4

// activation reads the option at the given place.
func (n *node) activation(place int) activation {
	code := n.options.enum(place)
	if code >= len(activations) {
		refuse("its fused activation, number %d, is not supported", code)
	}
	return activations[code]
}

// apply is for floats and plain integers.
func (a activation) apply(x *npu.Value) *npu.Value {
	if a.least == 0 {
		x = npu.ReLU(x)
	} else if a.least > unbounded.least {
		x = npu.Max(x, scalar(x, a.least))
	}
	if a.largest < unbounded.largest {
		x = npu.Min(x, scalar(x, a.largest))
	}
	return x
}

func (a activation) clamp(f affine.Format) affine.Format { return f.Clamped(a.least, a.largest) }
