package tile

import (
	"errors"
	"fmt"
	"slices"

	"npulab/internal/spell"
	"npulab/npu"
)

// verifyOperands checks that an operation has what its kind takes, and gives the type of its result.
func (k *Kernel) verifyOperands(op *Op, depth int, out npu.DType, in []npu.DType) error {
	gives, err := out, error(nil)
	switch op.Kind {
	case Copy:
		err = takes("a copy", 1, len(in))
	case Map:
		gives, err = k.verifySteps(op, depth)
	case MatMul:
		if gives, err = productType(op, in); op.Group > 0 && out.IsFloat() && out.Bits() < 32 {
			gives = out // on a unit that sums stepwise
		}
	case Reduce:
		gives, err = reductionType(op, in)
	case Apply:
		gives, err = appliedType(op, in)
	case Rows:
		gives, err = rowsType(op, in)
	default:
		err = fmt.Errorf("%q is no kind of operation", op.Kind)
	}
	if err == nil && gives != out {
		err = fmt.Errorf("it gives %v, but writes to %v", gives, out)
	}
	return err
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

func (k *Kernel) verifySteps(op *Op, depth int) (npu.DType, error) {
	if len(op.Steps) == 0 {
		return 0, errors.New("a map needs a step")
	}
	for i, s := range op.Steps {
		if s.DType.Bits() == 0 || slices.ContainsFunc(s.Args, func(arg int) bool { return !within(arg, len(op.In)+i) }) {
			return 0, fmt.Errorf("step %d has no type, or uses what does not come before it", i)
		}
		if err := k.verifyStep(&s, len(op.Out.Extent), depth); err != nil {
			return 0, err
		}
	}
	return op.Steps[len(op.Steps)-1].DType, nil
}

func (k *Kernel) verifyStep(s *Step, rank, depth int) error {
	switch {
	case s.Position != nil && (s.Op != "" || !within(s.Position.Axis, rank)):
		return fmt.Errorf("a position has no operator, and one of the result's %d axes, counted from 0", rank)
	case s.Position != nil:
		return errors.Join(takes("a position", 0, len(s.Args)), k.verifyExpr(s.Position.Origin, depth, ""))
	case s.Op == "":
		return takes("a number", 0, len(s.Args))
	}
	op, err := operator(s.Op, npu.KindElementwise, "an element-wise operator")
	if err != nil {
		return err
	}
	return takes(s.Op, op.Arity(), len(s.Args))
}

func productType(op *Op, in []npu.DType) (npu.DType, error) {
	switch {
	case len(in) == 2 && op.Group == 0:
		return infer("Dot", nil, in, []npu.Shape{{1, 1, 1}, {1, 1, 1}}, nil)
	case len(in) == 3 && op.Group > 0:
		return infer("Dot", npu.Attrs{"group": 1}, in, []npu.Shape{{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}, nil)
	}
	return 0, errors.New("a matmul takes two operands, or two and scales with a positive group")
}

func reductionType(op *Op, in []npu.DType) (npu.DType, error) {
	_, err := operator(op.Operator, npu.KindReduce, "a reduction")
	if err = errors.Join(err, takes("a reduction", 1, len(in))); err != nil {
		return 0, err
	}
	if len(op.Over) > 0 && in[0] != in[0].Accumulator() {
		return 0, fmt.Errorf("a reduction over a loop works in %v, not %v", in[0].Accumulator(), in[0])
	}
	return in[0], nil
}

func appliedType(op *Op, in []npu.DType) (npu.DType, error) {
	if _, err := operator(op.Operator, npu.KindTensor, "a function of whole tensors"); err != nil {
		return 0, err
	}
	if len(in) == 0 || len(op.Shapes) != 1+len(in) {
		return 0, errors.New("it needs the shape of its result, and then that of each operand")
	}
	return infer(op.Operator, op.OperatorAttrs(), in, op.Shapes[1:], &op.Shapes[0])
}

func rowsType(op *Op, in []npu.DType) (npu.DType, error) {
	rows, err := operator(op.Operator, npu.KindRows, "a kernel of whole rows")
	if err != nil {
		return 0, err
	}
	if len(in) == 0 || len(op.Shapes) != 1+len(in) {
		return 0, errors.New("it needs the shape of a row of its result, and then of each operand")
	}
	if _, err := rows.Kernel.OutputRows(op.Shapes[1:]); err != nil {
		return 0, err
	}
	for i, o := range rows.Kernel.In {
		if o.DType != 0 && o.DType != in[i] { // a graph would cast it
			return 0, errors.New("its operands must be " + rows.Kernel.Signature())
		}
	}
	return infer(op.Operator, nil, in, op.Shapes[1:], &op.Shapes[0])
}

// infer asks the graph's rules, so that the levels cannot disagree.
func infer(operator string, attrs npu.Attrs, types []npu.DType, shapes []npu.Shape, want *npu.Shape) (npu.DType, error) {
	g := npu.NewGraph("")
	in := make([]*npu.Value, len(types))
	for i, dtype := range types {
		in[i] = g.ShapeOnly("", dtype, shapes[i]...)
	}
	out := g.Apply(operator, attrs, in...)
	g.Output("", out)
	if err := g.Err(); err != nil {
		return 0, errors.Unwrap(errors.Unwrap(err)) // without the names of the scratch graph and node
	}
	if want != nil && !slices.Equal(out.Shape(), *want) {
		return 0, fmt.Errorf("%s gives %v, not %v", operator, out.Shape(), *want)
	}
	return out.DType(), nil
}
