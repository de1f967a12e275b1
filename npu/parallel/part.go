package parallel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"npulab/npu"
	"npulab/npu/ref"
)

// Part is a chip's part of a tensor.
type Part struct{ all, own box }

// Shape returns that of the whole tensor.
func (p Part) Shape() npu.Shape { return p.all.shape() }

// Of returns the part of a whole tensor.
func (p Part) Of(t *npu.Tensor) (*npu.Tensor, error) {
	if t == nil || !slices.Equal(t.Shape(), p.Shape()) {
		return nil, fmt.Errorf("it must have the shape %v", p.Shape())
	}
	return ref.Eval(p.own.of(npu.NewGraph("").Const("", t), p.all), ref.AllowOverflow())
}

// Join puts a tensor together from parts that cover it, and their values. Where parts overlap, they are the same.
func Join(parts []Part, values []*npu.Tensor) (*npu.Tensor, error) {
	g := npu.NewGraph("")
	var cover func(want box) *npu.Value
	cover = func(want box) *npu.Value {
		corner := make(box, len(want))
		for a, s := range want {
			corner[a] = span{s.lo, s.lo + 1}
		}
		i := slices.IndexFunc(parts, func(p Part) bool { return p.own.contains(corner) })
		if i < 0 {
			return nil
		}
		for a, s := range parts[i].own {
			if s.hi < want[a].hi {
				return npu.Concat(a, cover(want.with(a, span{want[a].lo, s.hi})), cover(want.with(a, span{s.hi, want[a].hi})))
			}
		}
		return want.of(g.Const("", values[i]), parts[i].own)
	}
	v := cover(parts[0].all)
	if v == nil || v.DType() == 0 {
		return nil, errors.New("no chip gives some of its elements")
	}
	return ref.Eval(v, ref.AllowOverflow())
}

// weightParts has the parts that have been cut from stored weights.
type weightParts struct{ sync.Map }

type weightPart struct {
	of   *npu.Tensor
	part string
}

// mostUnread is the size past which a [Builder] that is ShapesOnly does not read a weight.
const mostUnread = 1 << 12

// weight declares a part of a constant in a chip's graph.
func (b *Builder) weight(ctx context.Context, g *npu.Graph, n *node, part box) (*npu.Value, error) {
	switch {
	case n.Data() != nil && part.contains(n.all):
		return g.Const(n.Name(), n.Data()), nil
	case n.shapesOnly || b.ShapesOnly && n.all.len() > mostUnread:
		return g.ShapeOnly(n.Name(), n.DType(), part.shape()...), nil
	}
	key := weightPart{n.Data(), fmt.Sprint(part)}
	if kept, ok := b.weights.Load(key); ok {
		return g.Const(n.Name(), kept.(*npu.Tensor)), nil
	}
	t, err := ref.Eval(n.Value, ref.WithContext(ctx))
	if err == nil {
		t, err = Part{n.all, part}.Of(t)
	}
	if err == nil && n.Data() != nil {
		b.weights.Store(key, t)
	}
	return g.Const(n.Name(), t), err
}
