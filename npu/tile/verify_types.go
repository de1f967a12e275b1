package tile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/spell"
	"npulab/npu"
)

// verifyOperands checks that an operation has what its kind takes, and gives the type of its result.
func (k *Kernel) verifyOperands(op *Op, depth int, out npu.DType, in []npu.DType) {
	gives := out
	switch op.Kind {
	case Copy:
		abort.Check(takes("a copy", 1, len(in)))
	case Transpose:
		abort.Check(takes("a transpose", 1, len(in)))
		if gives = in[0]; len(op.Out.Extent) < 2 || len(op.In[0].Extent) < 2 {
			abort.Withf("a transpose needs two axes or three")
		}
	case Map:
		gives = k.verifySteps(op, depth, in)
	case MatMul:
		if gives = productType(op, in); op.Group > 0 && out.IsFloat() && out.Bits() < 32 {
			gives = out // on a unit that sums stepwise
		}
	case Reduce:
		gives = reductionType(op, in)
	case Apply:
		gives = appliedType(op, in)
	case Rows:
		gives = rowsType(op, in)
	default:
		abort.Withf("%q is no kind of operation", op.Kind)
	}
	if gives != out {
		abort.Withf("it gives %v, but writes to %v", gives, out)
	}
}

func takes(what string, want, got int) error {
	if want != got {
		return fmt.Errorf("the number of operands of %s is %d, not %d", what, want, got)
	}
	return nil
}

func operator(name string, kind npu.Kind, called string) (*npu.Op, error) {
	if op := npu.LookupOp(name); op != nil && op.Kind == kind {
		return op, nil
	}
	var names []string
	for _, op := range npu.Ops() {
		if op.Kind == kind {
			names = append(names, op.Name)
		}
	}
	return nil, fmt.Errorf("%q is not %s%s", name, called, spell.Hint(name, names))
}

func (k *Kernel) verifySteps(op *Op, depth int, in []npu.DType) npu.DType {
	if len(op.Steps) == 0 {
		abort.Withf("a map needs a step")
	}
	types := slices.Clip(in)
	for i, s := range op.Steps {
		if s.DType.Bits() == 0 || slices.ContainsFunc(s.Args, func(arg int) bool { return !within(arg, len(op.In)+i) }) {
			abort.Withf("step %d has no type, or uses what does not come before it", i)
		}
		k.verifyStep(&s, len(op.Out.Extent), depth)
		if s.Op == "Lookup" {
			abort.Check(s.Table.Check(types[s.Args[0]], s.DType))
		} else if s.Table != nil {
			abort.Withf("step %d has a table, but is no Lookup", i)
		}
		types = append(types, s.DType)
	}
	return op.Steps[len(op.Steps)-1].DType
}

func (k *Kernel) verifyStep(s *Step, rank, depth int) {
	switch {
	case s.Position != nil && (s.Op != "" || !within(s.Position.Axis, rank)):
		abort.Withf("a position has no operator, and one of the result's %d axes, counted from 0", rank)
	case s.Position != nil:
		abort.Check(takes("a position", 0, len(s.Args)))
		k.verifyExpr(s.Position.Origin, depth, "")
	case s.Op == "":
		abort.Check(takes("a number", 0, len(s.Args)))
	default:
		op := abort.Must(operator(s.Op, npu.KindElementwise, "an element-wise operator"))
		abort.Check(takes(s.Op, op.Arity(), len(s.Args)))
	}
}

func productType(op *Op, in []npu.DType) npu.DType {
	if (len(in) < 3 || len(in) > 4 || op.Group <= 0) && (len(in) != 2 || op.Group != 0) {
		abort.Withf("a matmul takes two operands, or two and scales with a positive group")
	}
	if op.Image != nil && (len(op.Image) != 2 || slices.Min(op.Image) < 1 || slices.Max(op.Image) > math.MaxInt32) {
		abort.Withf("a matmul's image is a height and a width, not %v", op.Image)
	}
	return infer("Dot", op.Product().Attrs(), in, slices.Repeat([]npu.Shape{{1, 1, 1}}, len(in)), nil)
}

func reductionType(op *Op, in []npu.DType) npu.DType {
	_, err := operator(op.Operator, npu.KindReduce, "a reduction")
	abort.Check(errors.Join(err, takes("a reduction", 1, len(in))))
	if len(op.Over) > 0 && in[0] != in[0].Accumulator() {
		abort.Withf("a reduction over a loop works in %v, not %v", in[0].Accumulator(), in[0])
	}
	return in[0]
}

func appliedType(op *Op, in []npu.DType) npu.DType {
	abort.Must(operator(op.Operator, npu.KindTensor, "a function of whole tensors"))
	if len(in) == 0 || len(op.Shapes) != 1+len(in) {
		abort.Withf("it needs the shape of its result, and then that of each operand")
	}
	return infer(op.Operator, op.OperatorAttrs(), in, op.Shapes[1:], &op.Shapes[0])
}

func rowsType(op *Op, in []npu.DType) npu.DType {
	rows := abort.Must(operator(op.Operator, npu.KindRows, "a kernel of whole rows"))
	if len(in) == 0 || len(op.Shapes) != 1+len(in) {
		abort.Withf("it needs the shape of a row of its result, and then of each operand")
	}
	abort.Must(rows.Kernel.OutputRows(op.Shapes[1:]))
	for i, o := range rows.Kernel.In {
		if o.DType != 0 && o.DType != in[i] { // a graph would cast it
			abort.Withf("its operands must be %s", rows.Kernel.Signature())
		}
	}
	return infer(op.Operator, nil, in, op.Shapes[1:], &op.Shapes[0])
}

// infer asks the graph's rules, so that the levels cannot disagree.
func infer(operator string, attrs npu.Attrs, types []npu.DType, shapes []npu.Shape, want *npu.Shape) npu.DType {
	g := npu.NewGraph("")
	in := make([]*npu.Value, len(types))
	for i, dtype := range types {
		in[i] = g.ShapeOnly("", dtype, shapes[i]...)
	}
	out := g.Apply(operator, attrs, in...)
	g.Output("", out)
	if err := g.Err(); err != nil {
		abort.With(cmp.Or(errors.Unwrap(errors.Unwrap(err)), err)) // without the names of the scratch graph and node
	}
	if want != nil && !slices.Equal(out.Shape(), *want) {
		abort.Withf("%s gives %v, not %v", operator, out.Shape(), *want)
	}
	return out.DType()
}
