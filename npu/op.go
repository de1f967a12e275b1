package npu

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Kind says how an operator is defined, and so how back ends treat it.
type Kind int

// The kinds of operator. All but KindComposite are primitives.
const (
	KindInput       Kind = iota + 1
	KindConst            // a weight
	KindElementwise      // a scalar function, lifted with broadcasting
	KindReduce           // a reduction over the attribute "axes", which stay with size 1
	KindDot              // the matrix product; see [Dot]
	KindView             // rearranges elements and computes nothing
	KindConcat           // joins its operands along the attribute "axis"
	KindTensor           // a Go function of whole tensors, which runs on the host
	KindComposite        // written in terms of other operators
	KindRows             // a user's [Kernel] that sees its operands' last axes whole
)

// Class groups scalar functions by their cost on a vector unit.
// Its values are the keys of a device's cost table.
type Class string

// The cost classes.
const (
	Simple         Class = "simple"
	Division       Class = "division"
	Transcendental Class = "transcendental"
)

// Op defines an operator. Do not change one that the registry gave out.
type Op struct {
	Name string
	Kind Kind
	// Class is the cost of one element of an element-wise operator, a reduction or a function of tensors.
	Class Class

	// An element-wise operator has one of these. A reduction repeats
	// Binary(sum so far, element), starting from Identity.
	Unary    func(x float64) float64
	Binary   func(x, y float64) float64
	Ternary  func(x, y, z float64) float64
	Identity float64
	// Integer is the exact form for integers, if the operator takes them. Unsigned stands in for it on U64, where it differs.
	Integer  func(x, y int64) int64
	Unsigned func(x, y uint64) uint64
	// IntegerTernary defines an operator of three integers.
	IntegerTernary func(x, y, z int64) int64
	// AnyOrder marks a reduction whose result does not depend on the order of the elements.
	AnyOrder bool

	// Tensors fills out, which is zeroed and has the inferred type and shape. It
	// must not change in. Its attributes are all ints.
	Tensors func(out *Tensor, in []*Tensor, attrs Attrs) error
	// Sparse says that Tensors reads only as much of its first operand as it writes.
	Sparse bool
	// Collective says that it needs other chips' operands too, and runs on the links to them. See [Op.Evaluate].
	Collective bool
	// Steps, if set, is the most operations of its class that Tensors can take, for the shapes of its result and its operands.
	// Otherwise it takes one for each element of the result or of the first operand, whichever are more.
	Steps func(shapes []Shape, attrs Attrs) int

	// Kernel is set if the operator gives output number Output of a user's
	// kernel. An element-wise one then has no Unary, Binary or Ternary.
	Kernel *Kernel
	Output int

	// fast gives the bits of an element-wise operator in float32, for results that are floats unless fastGivesIntegers.
	// A function that is smooth over a range gets a polynomial for it.
	fast              float32Form
	fastGivesIntegers bool
	smooth            [2]float64
	// int32s gives the bits of an element-wise operator whose operands and result are all I32.
	int32s func(dst, x, y, z []int32)
	// These reduce a whole row. They stand in for Binary, and so define the order of a sum.
	reduceFloat32s func(total float32, row []float32) float32
	reduceFloat64s func(total float64, row []float64) float64

	inputs, optional int   // operands in all, and how many of the last may be left out
	needs, allows    Attrs // the attributes that it must have, and those that it may
	saturates        bool
	selects          bool // it gives one of its operands, bit for bit
	floatOnly        bool
	result           func(Attrs) DType // of an element-wise operator, if not its operands'
	shape            func(in []*Value, attrs Attrs) (DType, Shape, error)
	expand           func(in []*Value, attrs Attrs) (*Value, error)
}

var (
	inputOp  = &Op{Name: "Input", Kind: KindInput}
	constOp  = &Op{Name: "Const", Kind: KindConst}
	registry = map[string]*Op{}
)

// register completes and adds operators of one kind. Each file registers its
// own from init, because expansions refer to the registry.
func register(kind Kind, ops ...*Op) {
	for _, op := range ops {
		switch op.Kind = kind; kind {
		case KindElementwise:
			op.inputs = op.Arity()
			if op.shape == nil {
				op.shape = op.elementwiseShape
			}
			if lo, hi := op.smooth[0], op.smooth[1]; lo < hi {
				op.fast = polynomial(op.Unary, lo, hi)
			}
		case KindReduce:
			op.Class, op.inputs, op.needs, op.shape = Simple, 1, Attrs{"axes": aList}, reduceShape
		case KindView:
			op.inputs = 1
		case KindComposite:
			if op.shape == nil {
				op.shape = op.expandedShape
			}
		}
		if registry[op.Name] != nil {
			panic("operator " + op.Name + " is registered twice")
		}
		registry[op.Name] = op
	}
}

// Arity returns how many operands an element-wise operator takes.
func (op *Op) Arity() int {
	switch {
	case op.Kernel != nil:
		return op.inputs
	case op.Ternary != nil || op.IntegerTernary != nil:
		return 3
	case op.Binary != nil:
		return 2
	}
	return 1
}

// Ops returns the built-in operators, sorted by name.
func Ops() []*Op {
	var ops []*Op
	for _, name := range slices.Sorted(maps.Keys(registry)) {
		ops = append(ops, registry[name])
	}
	return ops
}

// LookupOp returns the operator of the given name, or nil. A kernel's operator
// is found only by its full name, with the digest.
func LookupOp(name string) *Op {
	if op := registry[name]; op != nil || name == "" {
		return op
	}
	return lookupKernelOp(name)
}

// Type returns the name that a user knows the operator by: a kernel's has no digest.
func (op *Op) Type() string {
	if op.Kernel != nil {
		return op.Kernel.Name
	}
	return op.Name
}

func (op *Op) infer(in []*Value, attrs Attrs) (DType, Shape, error) {
	if len(in) > op.inputs || len(in) < op.inputs-op.optional {
		return 0, nil, fmt.Errorf("it takes %d inputs, not %d", op.inputs, len(in))
	}
	if op.floatOnly && !in[0].dtype.IsFloat() {
		return 0, nil, fmt.Errorf("it takes floats, not %v; use Cast first", in[0].dtype)
	}
	return op.shape(in, attrs)
}

// expandedShape tries a composite's expansion on a scratch graph, so that it needs no shape rule.
func (op *Op) expandedShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	scratch := NewGraph("")
	standIns := make([]*Value, len(in))
	for i, v := range in {
		standIns[i] = scratch.ShapeOnly(v.name, v.dtype, v.shape...)
	}
	out, err := op.expand(standIns, attrs)
	if scratch.err != nil {
		err = errors.Unwrap(scratch.err)
	}
	if err != nil {
		return 0, nil, err
	}
	return out.dtype, out.shape, nil
}

// apply adds an operator to the graph of its first operand that has one.
func apply(op string, attrs Attrs, in ...*Value) *Value {
	for _, v := range in {
		if v != nil && v.graph != nil {
			return v.graph.Apply(op, attrs, in...)
		}
	}
	return nil
}

// withOptional drops an absent last operand.
func withOptional(in ...*Value) []*Value {
	if in[len(in)-1] == nil {
		return in[:len(in)-1]
	}
	return in
}
