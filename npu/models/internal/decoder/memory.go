package decoder

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"npulab/npu"
	"npulab/npu/precision"
)

var cacheTypes = []npu.DType{npu.F32, npu.F16, npu.BF16, npu.I8, npu.I4}

// operand is a factor of a product. One of integers has scales; else they are nil.
type operand struct{ values, scales *npu.Value }

// keyValues is a layer's keys and values as right operands: the cached ones, if the layer has
// slots, then the step's own. They are never joined, which would copy the whole cache at each step.
// Keys are [batch, heads, 1, headSize, tokens], values [..., tokens, headSize], and scales [..., 1, tokens].
type keyValues struct {
	heads        int
	keys, values []operand
}

func pastName(layer int, part string) string { return fmt.Sprintf("past.%d.%s", layer, part) }
func newName(layer int, part string) string  { return fmt.Sprintf("new.%d.%s", layer, part) }

// leftType is the type of what multiplies the cache.
func (s Step) leftType() npu.DType {
	if s.CacheType.IsFloat() {
		return s.CacheType
	}
	return npu.I8
}

// narrowed rounds x to a type. Integers get a scale for each row, from its largest magnitude.
func narrowed(x *npu.Value, to npu.DType) operand {
	if to.IsFloat() {
		return operand{values: precision.Impose(x, to, precision.ByOption, false)}
	}
	x = wide(x)
	g, top := x.Graph(), float64(int(1)<<(to.Bits()-1)-1)
	scales := npu.Max(npu.Div(npu.ReduceAbsMax(x, -1), g.Scalar(npu.F32, top)), g.Scalar(npu.F32, npu.SmallestScale))
	return operand{npu.Cast(npu.Quantize(x, scales), to), scales}
}

// mostMixed is how many of a head's channels are mixed together. More would cost more MACs.
const mostMixed = 64

// spread turns queries or keys by a Hadamard matrix, if the cache has four bits. That keeps their
// products, and shares out the few large channels that would otherwise set a key's scale.
func (b *builder) spread(name string, x *npu.Value) *npu.Value {
	sizes := b.headSize | b.latent.rank // a latent is not mixed with its rotary key
	n := min(sizes&-sizes, mostMixed)
	if b.CacheType != npu.I4 || n == 1 {
		return x
	}
	return b.within(name+"_spread", "Rotate", func() *npu.Value {
		if b.hadamard == nil {
			values := make([]float64, n*n)
			for i := range values {
				values[i] = float64(1-bits.OnesCount(uint(i/n&(i%n)))%2*2) / math.Sqrt(float64(n))
			}
			b.hadamard = npu.Reshape(b.constant("hadamard", npu.F32, values), n, n)
		}
		shape := x.Shape() // heads keep their axis, along which chips can share them
		return npu.Reshape(npu.MatMul(npu.Reshape(wide(x), slices.Concat(shape[:max(len(shape)-1, 0)], []int{-1, n})...), b.hadamard), shape...)
	})
}

func scaled(x, scales *npu.Value) *npu.Value {
	if scales == nil {
		return x
	}
	return npu.Mul(x, scales)
}

func product(left operand, right *npu.Value) *npu.Value {
	return scaled(wide(npu.Dot(left.values, right, nil, 0)), left.scales)
}

// remember makes a layer's memory from its new keys, [batch, kvHeads, tokens, headSize], and its projected values.
func (b *builder) remember(i int, keys, v *npu.Value) {
	values := b.within(layerName(i, "attn.v_heads"), "Transpose", func() *npu.Value {
		v = npu.Reshape(v, b.Batch, b.Tokens, b.kvHeads, b.headSize)
		if b.valueNorm {
			v = b.bareNorm(layerName(i, "attn.v_norm"), v)
		}
		return npu.Transpose(v, 0, 2, 1, 3)
	})
	b.within(layerName(i, "attn.cache"), "KVCache", func() *npu.Value {
		b.memories[i] = keyValues{b.kvHeads, b.operands(i, keyPart, keys), b.operands(i, valuePart, values)}
		return nil
	})
}

// operands rounds new keys or values to the cache's type, and puts the cached ones before them.
func (b *builder) operands(i int, p part, x *npu.Value) []operand {
	added := narrowed(x, b.CacheType)
	if b.keep(i, p, added.values); added.scales != nil {
		b.keep(i, p.scales(), added.scales)
	}
	own, slots := p.asOperand(added), b.reach(b.layers[i]).slots(b.Past)
	if slots == 0 {
		return []operand{own}
	}
	past := operand{values: sharedByGroup(b.past(i, p, slots))}
	if added.scales != nil {
		past.scales = sharedByGroup(b.past(i, p.scales(), slots))
	}
	return []operand{past, own}
}

// asOperand lays out keys or values, [batch, heads, tokens, size], as [keyValues] has them.
func (p part) asOperand(x operand) operand {
	if p.tokensLast {
		x.values = npu.Transpose(x.values, 0, 1, 3, 2)
	}
	if x.scales != nil {
		x.scales = npu.Reshape(x.scales, sizeOf(x.scales, 0), sizeOf(x.scales, 1), 1, -1)
	}
	return operand{sharedByGroup(x.values), sharedByGroup(x.scales)}
}

func (b *builder) keep(i int, p part, x *npu.Value) {
	if b.keepsCache {
		b.g.SetPortRole(newName(i, p.name), npu.KVCache)
		b.kept = append(b.kept, npu.Output{Name: newName(i, p.name), Value: x})
	}
}

func (b *builder) past(i int, p part, slots int) *npu.Value {
	b.g.SetPortRole(pastName(i, p.name), npu.KVCache)
	return b.g.Input(pastName(i, p.name), p.dtype(b.Step), p.shape(b.config, b.Batch, slots)...)
}

// sharedByGroup adds the axis of the query heads that share a head of keys and values.
func sharedByGroup(x *npu.Value) *npu.Value {
	if x == nil || len(x.Shape()) != 4 {
		return x
	}
	s := x.Shape()
	return npu.Reshape(x, s[0], s[1], 1, s[2], s[3])
}
