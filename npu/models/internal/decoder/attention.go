package decoder

import (
	"fmt"
	"math"

	"npulab/npu"
)

// memory is a layer's keys and values, each [batch, kvHeads, tokens, headSize].
// The past ones are nil if the layer has no slots. They are never joined to the
// new ones, which would copy the whole cache at each step.
type memory struct{ pastKeys, pastValues, keys, values *npu.Value }

func pastName(layer int, part string) string { return fmt.Sprintf("past.%d.%s", layer, part) }
func newName(layer int, part string) string  { return fmt.Sprintf("new.%d.%s", layer, part) }

// slots returns how many of the past tokens a layer can see.
func (l layer) slots(past int) int {
	if l.window > 0 {
		return min(past, l.window-1)
	}
	return past
}

func (b *builder) attention(i int, x *npu.Value) *npu.Value {
	l, name := b.layers[i], layerName(i, "attn")
	q, k, v := b.project(name, x, l.cacheOwner == i)
	q = b.splitHeads(name+".q", q, l.rope)
	if l.cacheOwner == i {
		b.remember(i, b.splitHeads(name+".k", k, l.rope), v)
	}
	m := b.memories[l.cacheOwner]
	y := b.linear(name+".o_proj", b.mix(name, b.attend(name, q, m, l), m), b.hidden, b.outputBias)
	if b.outputNorms {
		return b.norm(layerName(i, "attn_out_norm"), y)
	}
	return y
}

func (b *builder) project(name string, x *npu.Value, ownsCache bool) (q, k, v *npu.Value) {
	qWidth, kvWidth := b.heads*b.headSize, b.kvHeads*b.headSize
	if b.classic {
		all := b.linear(name+".qkv_proj", x, qWidth+2*kvWidth, true)
		return npu.Slice(all, 1, 0, qWidth, 1), npu.Slice(all, 1, qWidth, kvWidth, 1), npu.Slice(all, 1, qWidth+kvWidth, kvWidth, 1)
	}
	q = b.linear(name+".q_proj", x, qWidth, b.qkvBias)
	if ownsCache {
		k, v = b.linear(name+".k_proj", x, kvWidth, b.qkvBias), b.linear(name+".v_proj", x, kvWidth, b.qkvBias)
	}
	return q, k, v
}

// splitHeads makes queries or keys [batch, heads, tokens, headSize], normed and rotated.
func (b *builder) splitHeads(name string, x *npu.Value, r *rope) *npu.Value {
	return b.within(name+"_heads", "Transpose", func() *npu.Value {
		x = npu.Reshape(x, b.Batch, b.Tokens, -1, b.headSize)
		if b.qkNorm {
			x = b.norm(name+"_norm", x)
		}
		return npu.Transpose(b.rotate(name+"_rope", x, r), 0, 2, 1, 3)
	})
}

func (b *builder) remember(i int, keys, v *npu.Value) {
	m := memory{keys: keys}
	m.values = b.within(layerName(i, "attn.v_heads"), "Transpose", func() *npu.Value {
		v = npu.Reshape(v, b.Batch, b.Tokens, b.kvHeads, b.headSize)
		if b.streams.count > 0 {
			v = b.within(layerName(i, "attn.v_norm"), "RMSNorm", func() *npu.Value { return npu.RMSNorm(v, b.g.Scalar(npu.F32, 1), b.epsilon) })
		}
		return npu.Transpose(v, 0, 2, 1, 3)
	})
	if slots := b.layers[i].slots(b.Past); slots > 0 {
		m.pastKeys = b.g.Input(pastName(i, "key"), npu.F32, b.Batch, b.kvHeads, slots, b.headSize)
		m.pastValues = b.g.Input(pastName(i, "value"), npu.F32, b.Batch, b.kvHeads, slots, b.headSize)
	}
	b.memories[i] = m
}

func (b *builder) outputMemories() {
	for i := range b.layers {
		if m, ok := b.memories[i]; ok {
			b.g.Output(newName(i, "key"), m.keys)
			b.g.Output(newName(i, "value"), m.values)
		}
	}
}

// attend returns the attention weights, [batch, kvHeads, group·tokens, slots + tokens]. The
// queries of a group are rows of one product, so their keys are read once.
func (b *builder) attend(name string, q *npu.Value, m memory, l layer) *npu.Value {
	rows := b.heads / b.kvHeads * b.Tokens
	scores := b.within(name+".scores", "MatMul", func() *npu.Value {
		q = npu.Reshape(q, b.Batch, b.kvHeads, rows, b.headSize)
		score := func(keys *npu.Value) *npu.Value {
			return softCap(times(npu.MatMul(q, npu.Transpose(keys, 0, 1, 3, 2)), l.scoreScale), b.scoreCap)
		}
		if m.pastKeys == nil {
			return score(m.keys)
		}
		return npu.Concat(3, score(m.pastKeys), score(m.keys))
	})
	mask := b.mask(l)
	return b.within(name+".softmax", "Softmax", func() *npu.Value {
		masked := npu.Add(npu.Reshape(scores, b.Batch, -1, b.Tokens, width(scores)), mask)
		return npu.Reshape(npu.Softmax(masked, 3), b.Batch, b.kvHeads, rows, -1)
	})
}

// mix sums the values by their weights, and gives a row for each token.
func (b *builder) mix(name string, weights *npu.Value, m memory) *npu.Value {
	return b.within(name+".mix", "MatMul", func() *npu.Value {
		var y *npu.Value
		if slots := width(weights) - b.Tokens; m.pastValues == nil {
			y = npu.MatMul(weights, m.values)
		} else {
			y = npu.Add(npu.MatMul(npu.Slice(weights, 3, 0, slots, 1), m.pastValues), npu.MatMul(npu.Slice(weights, 3, slots, b.Tokens, 1), m.values))
		}
		y = npu.Transpose(npu.Reshape(y, b.Batch, b.heads, b.Tokens, b.headSize), 0, 2, 1, 3)
		return npu.Reshape(y, b.Batch*b.Tokens, -1)
	})
}

// mask is 0 where a token sees a key and -Inf elsewhere. Positions are compared as integers, which no device rounds.
func (b *builder) mask(l layer) *npu.Value {
	if b.masks[l.window] != nil {
		return b.masks[l.window]
	}
	name, slots := "mask", l.slots(b.Past)
	if l.window > 0 {
		name = "window_mask"
	}
	b.masks[l.window] = b.within(name, "Mask", func() *npu.Value {
		hidden, mask := b.g.Scalar(npu.F32, math.Inf(-1)), b.g.Scalar(npu.F32, 0)
		// Both count from the step's first token.
		query, key := npu.Reshape(b.count(0, b.Tokens), b.Tokens, 1), b.count(-slots, slots+b.Tokens)
		mask = npu.Where(npu.Less(query, key), hidden, mask)
		if l.window > 0 {
			mask = npu.Where(npu.Less(key, npu.Sub(query, b.g.Scalar(npu.I64, float64(l.window-1)))), hidden, mask)
		}
		if slots == 0 {
			return mask
		}
		// Slots from before the sequence's start are empty.
		start := npu.Reshape(npu.Slice(b.positionIDs, 1, 0, 1, 1), b.Batch, 1, 1, 1)
		return npu.Where(npu.Less(start, npu.Neg(key)), hidden, mask)
	})
	return b.masks[l.window]
}
