package npu

import (
	"fmt"
	"math"
)

func init() {
	register(KindComposite, &Op{Name: "OnlineAttention", needs: Attrs{"block": anInt}, inputs: 2, shape: onlineAttentionShape, expand: expandOnlineAttention})
}

func onlineAttentionShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	scores, values := in[0], in[1]
	if block := attrs.Int("block"); scores.dtype != F32 || !values.dtype.IsFloat() || block < 1 {
		return 0, nil, fmt.Errorf(`it takes f32 scores, float values and a positive "block", not %v, %v and %d`, scores.dtype, values.dtype, block)
	}
	return dotShape([]*Value{{dtype: values.dtype, shape: scores.shape}, values}, nil)
}

// expandOnlineAttention is softmax(scores)·values, a block of keys at a time.
// The compiler writes it into a graph to say how its fused kernel rounds.
func expandOnlineAttention(in []*Value, attrs Attrs) (*Value, error) {
	scores, values, g := in[0], in[1], in[0].graph
	last, block := len(scores.shape)-1, attrs.Int("block")
	// A finite start keeps a block that is all masked from giving NaN.
	top, total, mixed := g.Scalar(F32, -math.MaxFloat32), g.Scalar(F32, 0), g.Scalar(F32, 0)
	for start, keys := 0, scores.shape[last]; start < keys; start += block {
		count := min(block, keys-start)
		x := Slice(scores, last, start, count, 1)
		higher := Max(top, ReduceMax(x, last))
		fade, weights := Exp(Sub(top, higher)), Exp(Sub(x, higher))
		part := Dot(Cast(weights, values.dtype), Slice(values, last-1, start, count, 1), nil, 0)
		top, total, mixed = higher, Add(Mul(total, fade), ReduceSum(weights, last)), Add(Mul(mixed, fade), part)
	}
	return Div(mixed, total), nil
}
