package tile

import (
	"slices"

	"npulab/npu"
	"npulab/npu/layout"
)

// Limits of the form.
const (
	MaxRank  = 3 // of a tile or a view
	MaxDepth = 8 // of a loop nest
)

// OpKind says what an operation does.
type OpKind string

// The operations.
const (
	// Copy moves In[0] to Out, changing its layout and perhaps its type.
	Copy OpKind = "copy"
	// MatMul adds [b, m, k] × [b, k, n] to Out, as [npu.Dot] defines it. In[2] and In[3], if present, hold the scales of In[1] and In[0].
	MatMul OpKind = "matmul"
	// Map evaluates Steps on each element. An input's axis of extent 1 is repeated. Out may be an input too.
	Map OpKind = "map"
	// Reduce reduces the last axis of In[0] into Out, whose last extent is 1.
	Reduce OpKind = "reduce"
	// Transpose swaps the last two axes of In[0], on a vector unit.
	Transpose OpKind = "transpose"
	// Apply runs a function of whole tensors on the host. Its operands have one axis, and Shapes gives their own.
	Apply OpKind = "apply"
	// Rows runs a user's kernel on each row of its operands, which are [rows, elements].
	// Shapes gives those of a row. An input's axis of extent 1 is repeated.
	Rows OpKind = "rows"
)

// Op is an operation on whole tiles.
type Op struct {
	Kind OpKind `json:"kind"`
	// Unit runs the operation. A kernel may leave it to the compiler.
	Unit string `json:"unit"`
	// Sharers are units like Unit that have no work of their own in the routine. They follow Unit's
	// queue, and each takes an equal share of the result, along the axis that is fastest.
	// Unit's own name stands for its other copies, in a group that has nothing but arrays.
	Sharers []string `json:"sharers,omitempty"`
	Out     Ref      `json:"out"`
	In      []Ref    `json:"in"`

	// Pick gives a Copy indices, a mask or an atomic operator.
	Pick *Pick `json:"pick,omitempty"`

	Steps    []Step `json:"steps,omitempty"`    // of a Map; the last gives the result
	Operator string `json:"operator,omitempty"` // of a Reduce, an Apply or a Rows: a name in the registry
	Group    int    `json:"group,omitempty"`    // of a MatMul: the rows of In[1] that share a scale
	// Sparsity is that of a MatMul's In[1], counted from its first row.
	Sparsity npu.Sparsity `json:"sparsity,omitempty"`
	// Blocks says that a MatMul's In[1] is so many blocks on a diagonal, and zeros. The unit's time covers those, but its MACs do not.
	Blocks int `json:"blocks,omitempty"`
	// Channels says that a MatMul's terms are positions of a window with so many each, which its unit pads.
	Channels int `json:"channels,omitempty"`
	// Image says that a MatMul's rows are the pixels of images of this height and width, which its unit pads.
	Image []int `json:"image,omitempty"`
	// Dataflow is that of a MatMul, if not its unit's own.
	Dataflow string `json:"dataflow,omitempty"`
	// Of an Apply: the operator's attributes, and the shapes of Out and then of In.
	Attrs  map[string][]int `json:"attrs,omitempty"`
	Shapes []npu.Shape      `json:"shapes,omitempty"`
	// Over lists, by depth, the loops across which a MatMul or a Reduce
	// accumulates. It starts afresh when all of them are in their first iteration.
	Over []int `json:"over,omitempty"`
	// Adds says that a MatMul or a Reduce never starts afresh.
	Adds bool `json:"adds,omitempty"`
}

// Units returns the unit that runs the operation, and then the others that share it.
func (op *Op) Units() []string {
	return slices.Insert(slices.DeleteFunc(slices.Clone(op.Sharers), func(unit string) bool { return unit == op.Unit }), 0, op.Unit)
}

// OperatorAttrs returns the attributes of an Apply as its operator takes them.
func (op *Op) OperatorAttrs() npu.Attrs {
	attrs := npu.Attrs{}
	for key, ints := range op.Attrs {
		attrs[key] = ints
	}
	if operator := npu.LookupOp(op.Operator); operator != nil {
		return operator.Stored(attrs)
	}
	return attrs
}

// Product describes a MatMul on operands of the given types. Its unit may depart from the exact sums.
func (op *Op) Product(in ...npu.DType) npu.Product {
	return npu.Product{Group: op.Group, B: npu.Factor{Sparsity: op.Sparsity}}.Of(in...)
}

// Loads reports whether the operation copies from a parameter to a tile.
func (op *Op) Loads() bool { return op.Kind == Copy && op.In[0].Global && !op.Out.Global }

// Stores reports whether the operation copies from a tile to a parameter.
func (op *Op) Stores() bool { return op.Kind == Copy && op.Out.Global && !op.In[0].Global }

// Accumulates reports whether the operation may add to what its result holds.
func (op *Op) Accumulates() bool { return op.Adds || len(op.Over) > 0 }

// Continues reports whether the operation adds to the sums of an earlier one like it. A unit has those at hand.
func (op *Op) Continues(earlier *Op) bool {
	return op.Accumulates() && op.Kind == earlier.Kind && op.Out.Global == earlier.Out.Global && op.Out.ID == earlier.Out.ID
}

// Operators counts the steps of a Map that compute.
func (op *Op) Operators() (count int) {
	for _, s := range op.Steps {
		if s.Op != "" || s.Position != nil {
			count++
		}
	}
	return count
}

// Step is one operator of a fused expression, or a number if Op is empty.
type Step struct {
	Op    string    `json:"op,omitempty"`
	DType npu.DType `json:"dtype"`
	// Args number the operation's inputs, and then the steps.
	Args  []int         `json:"args,omitempty"`
	Value layout.Number `json:"value"`
	// Position, if set, stands in for Value.
	Position *Position `json:"position,omitempty"`
	// Table is that of a Lookup.
	Table npu.Table `json:"table,omitempty"`
}

// Attrs returns the attributes that the step's operator would have in a graph.
func (s *Step) Attrs() npu.Attrs {
	attrs := npu.Attrs{}
	if npu.LookupOp(s.Op).Attributes()["to"] != nil {
		attrs["to"] = s.DType
	}
	if s.Table != nil {
		attrs["table"] = []int(s.Table)
	}
	return attrs
}

// Apply fills result with the step's number if it has no operator, or else with op of the operands that Args number.
func (s *Step) Apply(op *npu.Op, result npu.Elements, operands []npu.Elements) {
	if op == nil {
		result.Fill(s.DType.Word(float64(s.Value)))
		return
	}
	if s.Table != nil {
		s.Table.Apply(result, operands[s.Args[0]])
		return
	}
	var in [3]npu.Elements
	for i, arg := range s.Args {
		in[i] = operands[arg]
	}
	op.Apply(result, in[:len(s.Args)]...)
}

// Position is Origin plus an element's index along an axis of the result.
type Position struct {
	Axis   int  `json:"axis"`
	Origin Expr `json:"origin"`
}

// Ref is a box in a parameter, if Global, or else in a tile or a buffer.
type Ref struct {
	Global bool   `json:"global,omitempty"`
	ID     int    `json:"id"`
	Origin []Expr `json:"origin"`
	// Extent must not use a loop's index, so that cost depends only on which iterations are last.
	Extent []Expr `json:"extent"`
}

// Equal reports whether two references are written alike.
func (r *Ref) Equal(other *Ref) bool {
	return r.Global == other.Global && r.ID == other.ID &&
		slices.EqualFunc(r.Origin, other.Origin, Expr.Equal) && slices.EqualFunc(r.Extent, other.Extent, Expr.Equal)
}
