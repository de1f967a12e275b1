package pccx

import (
	"fmt"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/npu/tile"
)

// onHost reports whether a routine is the host's alone, as operations on whole tensors.
func onHost(m *machine.Machine, r *program.Routine) bool {
	return !slices.ContainsFunc(r.Body, func(s tile.Stmt) bool {
		return s.Kind == tile.For || s.Kind == tile.Do && (s.Op.Unit != m.Host.Name || s.Op.Adds)
	})
}

// host runs a call of the program with cpu_ref, on the bytes in DDR.
func (p *processor) host(index int) {
	if p.program == nil {
		abort.Withf("the host's code is in the compiled program; run this listing with pccx.Run")
	}
	if index >= len(p.program.Calls) || !onHost(p.Machine, p.program.Routines[p.program.Calls[index].Callee]) {
		abort.Withf("program %q has no call %d for the host; is the listing from another program?", p.program.Name, index)
	}
	call := &p.program.Calls[index]
	env := tile.Env{Sizes: call.Sizes}
	operand := func(r tile.Ref) view {
		arg := call.Args[r.ID]
		t := p.program.Tensors[arg.Tensor]
		return view{array: &array{dtype: t.DType, layout: arg.Layout, addr: t.Addr}, origin: env.Box(r.Origin, 0), extent: env.Box(r.Extent, 1)}
	}
	for op := range p.program.Routines[call.Callee].Ops() {
		g, out := npu.NewGraph("host"), operand(op.Out)
		var in []*npu.Value
		for i, r := range op.In {
			v := operand(r)
			t := abort.Must(npu.FromBytes(v.dtype, p.gather(v, v.dtype), v.extent[:]...))
			in = append(in, g.Const(fmt.Sprint("x", i), t))
		}
		y := abort.Must(ref.Eval(npu.Cast(hostValue(g, op, &env, in, out), out.dtype), ref.WithContext(p.ctx)))
		whole := layout.Whole(nil, y.DType(), layout.Dense(y.Shape()...))
		p.scatter(out, y.DType(), y.Bytes(), whole.Extent[:])
		if p.hostDid != nil {
			p.hostDid(op, operand)
		}
	}
	p.schedule.host(call)
}

// hostValue writes an operation as a graph.
func hostValue(g *npu.Graph, op *tile.Op, env *tile.Env, in []*npu.Value, out view) *npu.Value {
	switch op.Kind {
	case tile.Copy:
		return in[0]
	case tile.MatMul:
		return op.Product().Dot(in...)
	case tile.Reduce:
		return g.Apply(op.Operator, npu.Attrs{"axes": []int{2}}, in...)
	case tile.Map:
		for _, s := range op.Steps {
			in = append(in, stepValue(g, s, env, in, out.extent, len(op.Out.Extent)))
		}
		return in[len(in)-1]
	}
	for i, x := range in {
		shape := slices.Clone(op.Shapes[1+i])
		if op.Kind != tile.Apply { // a user's kernel, on rows of that shape
			shape = slices.Insert(shape, 0, -1)
		}
		in[i] = npu.Reshape(x, shape...)
	}
	return npu.Reshape(g.Apply(op.Operator, op.OperatorAttrs(), in...), out.extent[:]...)
}

func stepValue(g *npu.Graph, s tile.Step, env *tile.Env, operands []*npu.Value, extent [3]int, rank int) *npu.Value {
	if s.Position != nil {
		axis, shape := tile.MaxRank-rank+s.Position.Axis, []int{1, 1, 1}
		positions := make([]float64, extent[axis])
		for i := range positions {
			positions[i] = float64(env.Eval(s.Position.Origin) + i)
		}
		shape[axis] = len(positions)
		t, _ := npu.FromValues(s.DType, positions, shape...) // the graph reports a nil tensor
		return g.Const(fmt.Sprint("x", len(operands)), t)
	}
	if s.Op == "" {
		return g.Scalar(s.DType, float64(s.Value))
	}
	args := lists.Map(s.Args, func(i int) *npu.Value { return operands[i] })
	if s.Op == "Cast" {
		return npu.Cast(args[0], s.DType)
	}
	return g.Apply(s.Op, s.Attrs(), args...)
}
