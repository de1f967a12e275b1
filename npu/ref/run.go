package ref

import (
	"context"
	"errors"
	"fmt"

	"npulab/internal/simd"
	"npulab/npu"
)

// Option is a setting of [Run] and [Eval].
type Option func(*evaluator)

// WithContext stops the evaluation, with the context's error, when ctx ends.
func WithContext(ctx context.Context) Option {
	return func(e *evaluator) {
		if ctx != nil {
			e.ctx = ctx
		}
	}
}

// Run evaluates g on feed and returns its outputs by name. An output that is
// only a view of an input or a weight may share that tensor's storage.
func Run(g *npu.Graph, feed npu.Feed, opts ...Option) (npu.Feed, error) {
	feed, err := g.Bind(feed)
	if err != nil {
		return nil, err
	}
	primitives, err := g.Primitives()
	if err != nil {
		return nil, err
	}
	e := &evaluator{ctx: context.Background()}
	for _, opt := range opts {
		if opt != nil {
			opt(e)
		}
	}
	outputs, err := e.run(primitives, feed)
	if err != nil {
		return nil, fmt.Errorf("graph %q: %w", g.Name(), err)
	}
	return outputs, nil
}

// Eval evaluates a value that depends only on constants. Its cost follows the
// value's ancestors, not the size of its graph, which need not have outputs.
// The result may share a constant's storage.
func Eval(v *npu.Value, opts ...Option) (*npu.Tensor, error) {
	if v == nil || v.Graph() == nil {
		return nil, errors.New("there is no value to evaluate")
	}
	if v.DType() == 0 {
		return nil, v.Graph().Err()
	}
	if v.Data() != nil {
		return v.Data(), nil
	}
	g := npu.NewGraph(v.Graph().Name())
	g.Output("", copyAncestors(g, v, map[*npu.Value]*npu.Value{}))
	if inputs := g.Inputs(); len(inputs) > 0 {
		return nil, fmt.Errorf("graph %q: %q depends on the input %q, so it is not a constant; use ref.Run", g.Name(), v.Name(), inputs[0].Name())
	}
	outputs, err := Run(g, nil, opts...)
	return outputs[""], err
}

func copyAncestors(g *npu.Graph, v *npu.Value, copies map[*npu.Value]*npu.Value) *npu.Value {
	if copies[v] != nil {
		return copies[v]
	}
	in := v.Inputs()
	for i := range in {
		in[i] = copyAncestors(g, in[i], copies)
	}
	copies[v] = g.Within(v.Source(), func() *npu.Value {
		switch {
		case v.Data() != nil:
			return g.Const(v.Name(), v.Data())
		case v.Op().Kind == npu.KindConst:
			return g.ShapeOnly(v.Name(), v.DType(), v.Shape()...)
		case v.Op().Kind == npu.KindInput:
			return g.Input(v.Name(), v.DType(), v.Shape()...)
		}
		return g.Apply(v.Op().Name, v.Attrs(), in...)
	})
	return copies[v]
}

// evaluator computes primitives. Once ctx ends its loops stop short, and run
// drops what they leave.
type evaluator struct {
	ctx context.Context
}

func (e *evaluator) run(g *npu.Graph, feed npu.Feed) (npu.Feed, error) {
	nodes := g.Nodes()
	readers := map[*npu.Value]int{}
	for _, v := range nodes {
		if v.Op().Kind == npu.KindConst && v.Data() == nil {
			return nil, fmt.Errorf("the weight %q has a shape but no values, so the graph can be timed but not run", v.Name())
		}
		for _, in := range v.Inputs() {
			readers[in]++
		}
	}
	for _, o := range g.Outputs() {
		readers[o.Value]++
	}

	tensors := map[*npu.Value]*npu.Tensor{}
	for _, v := range nodes {
		var operands []*npu.Tensor
		for _, in := range v.Inputs() {
			operands = append(operands, tensors[in])
			if readers[in]--; readers[in] == 0 {
				delete(tensors, in)
			}
		}
		t, err := e.node(v, operands, feed)
		if err != nil {
			return nil, fmt.Errorf("node %q (%s): %w", v.Source().Name, v.Source().Type, err)
		}
		if err := e.ctx.Err(); err != nil {
			return nil, err
		}
		tensors[v] = t
	}

	outputs := npu.Feed{}
	for _, o := range g.Outputs() {
		outputs[o.Name] = tensors[o.Value]
	}
	return outputs, nil
}

func (e *evaluator) node(v *npu.Value, in []*npu.Tensor, feed npu.Feed) (*npu.Tensor, error) {
	switch v.Op().Kind {
	case npu.KindInput:
		return feed[v.Name()], nil
	case npu.KindConst:
		return v.Data(), nil
	case npu.KindElementwise:
		return e.elementwise(v, in)
	case npu.KindReduce:
		return e.reduce(v, in[0])
	case npu.KindDot:
		return e.dot(v, in)
	case npu.KindView:
		return e.view(v, in[0])
	case npu.KindConcat:
		return e.concat(v, in)
	case npu.KindTensor:
		out, err := npu.Zeros(v.DType(), v.Shape()...)
		if err != nil {
			return nil, err
		}
		return out, v.Op().Tensors(out, in, v.Attrs())
	}
	return nil, errNoRule(v)
}

func errNoRule(v *npu.Value) error {
	return fmt.Errorf("cpu_ref cannot evaluate the operator %s", v.Op().Name)
}

// blocks calls a body on each run of size items in [0, n), on all cores. cost
// is an item's rough time in nanoseconds. newBody is called once per goroutine,
// so that a body can own buffers.
func (e *evaluator) blocks(n, size, cost int, newBody func() func(lo, hi int)) {
	simd.For((n+size-1)/size, min(n, size)*cost, func(_, first, end int) {
		body := newBody()
		for b := first; b < end && e.ctx.Err() == nil; b++ {
			body(b*size, min((b+1)*size, n))
		}
	})
}
