package npu

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// The collectives join the graphs of several chips. Chips "first" to "first"+"span"-1 all run one at the same
// time, in groups of "count" chips that are "stride" apart.
//
//   - AllGather joins the group's operands along "axis".
//   - AllToAll cuts each operand along "split", gives each member its piece, and joins what arrives along "axis".
//   - AllReduce sums the group's operands in float32, in the order of the chips.
//   - Send gives its operand as it arrives on the chip that is "stride" further on.
func init() {
	register(KindTensor,
		collective("AllGather", "axis"), collective("AllToAll", "axis", "split"), collective("AllReduce"), collective("Send"))
}

func collective(name string, axes ...string) *Op {
	op := &Op{
		Name: name, Class: Simple, Collective: true, inputs: 1, floatOnly: name == "AllReduce", shape: collectiveShape,
		needs:   Attrs{"first": anInt, "span": anInt, "count": anInt, "stride": anInt},
		Tensors: func(*Tensor, []*Tensor, Attrs) error { return errNoPeers },
	}
	for _, axis := range axes {
		op.needs[axis] = anInt
	}
	return op
}

// MaxChips is the most chips that a model can be spread over.
const MaxChips = 1024

var errNoPeers = errors.New("it is one chip's part of a model, and cannot run without the others; run them all with package chips")

func collectiveShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	first, span, count, stride := attrs.Int("first"), attrs.Int("span"), attrs.Int("count"), attrs.Int("stride")
	if first < 0 || min(span, count, stride) < 1 || max(first, span, count, stride) > MaxChips || count > 1 && span%(count*stride) != 0 {
		return 0, nil, fmt.Errorf("%d chips from number %d on do not form groups of %d that are %d apart", span, first, count, stride)
	}
	shape := in[0].Shape()
	if split, ok := attrs["split"].(int); ok {
		if err := shape.hasAxis(split); err != nil {
			return 0, nil, err
		}
		if shape[split]%count != 0 {
			return 0, nil, fmt.Errorf("axis %d of %v cannot be cut into %d equal pieces", split, shape, count)
		}
		shape[split] /= count
	}
	if axis, ok := attrs["axis"].(int); ok {
		if err := shape.hasAxis(axis); err != nil {
			return 0, nil, err
		}
		shape[axis] *= count
	}
	return in[0].dtype, slices.Clip(shape), nil
}

// Peers gives one chip the result of the collective that has the named source, for its operand x.
type Peers func(source string, op *Op, attrs Attrs, x *Tensor) (*Tensor, error)

type peersKey struct{}

// WithPeers returns the context in which one of several chips runs.
func WithPeers(ctx context.Context, peers Peers) context.Context {
	return context.WithValue(ctx, peersKey{}, peers)
}

// Evaluate fills out with the result of a function of whole tensors, in the node that has the named source.
func (op *Op) Evaluate(ctx context.Context, source string, out *Tensor, in []*Tensor, attrs Attrs) error {
	if op.Kernel != nil {
		return op.Kernel.Tensors(ctx, op.Output, out, in, attrs)
	}
	peers, ok := ctx.Value(peersKey{}).(Peers)
	if !op.Collective || !ok {
		return op.Tensors(out, in, attrs)
	}
	result, err := peers(source, op, attrs, in[0])
	if err == nil {
		copy(out.data, result.data)
	}
	return err
}
