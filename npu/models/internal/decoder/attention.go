package decoder

import (
	"math"

	"npulab/internal/lists"
	"npulab/npu"
)

func (b *builder) attention(i int, x *npu.Value) *npu.Value {
	heads := b.groupedHeads
	if b.latent.rank > 0 {
		heads = b.latentHeads
	}
	y := b.linear(layerName(i, "attn.o_proj"), heads(i, x), b.hidden, b.outputBias)
	if b.outputNorms {
		return b.norm(layerName(i, "attn_out_norm"), y)
	}
	return y
}

// groupedHeads gives a row for each token, with the results of all heads.
func (b *builder) groupedHeads(i int, x *npu.Value) *npu.Value {
	l, name := b.layers[i], layerName(i, "attn")
	q, k, v := b.project(name, x, l.cacheOwner == i)
	q = b.splitHeads(name+".q", q, l.rope, l.temperature)
	if l.cacheOwner == i {
		b.remember(i, b.splitHeads(name+".k", k, l.rope, temperature{}), v)
	}
	return b.rowForEachToken(name, b.attend(name, q, b.memories[l.cacheOwner], l))
}

func (b *builder) rowForEachToken(name string, mixed *npu.Value) *npu.Value {
	return b.overContext(name+".mix", "MatMul", func() *npu.Value {
		return npu.Reshape(npu.Transpose(mixed, 0, 3, 1, 2, 4), b.Batch*b.Tokens, -1)
	})
}

func (b *builder) project(name string, x *npu.Value, ownsCache bool) (q, k, v *npu.Value) {
	qWidth, kvWidth := b.heads*b.headSize, b.kvHeads*b.headSize
	if b.qkv == separateQKV {
		q = b.linear(name+".q_proj", x, qWidth, b.qkvBias)
		if ownsCache {
			k, v = b.linear(name+".k_proj", x, kvWidth, b.qkvBias), b.linear(name+".v_proj", x, kvWidth, b.qkvBias)
		}
		return q, k, v
	}
	all, axis := b.linear(name+".qkv_proj", x, qWidth+2*kvWidth, b.qkvBias), 1
	if b.qkv == fusedByHead {
		all, axis, qWidth, kvWidth = npu.Reshape(all, -1, b.heads, 3*b.headSize), 2, b.headSize, b.headSize
	}
	return npu.Slice(all, axis, 0, qWidth, 1), npu.Slice(all, axis, qWidth, kvWidth, 1), npu.Slice(all, axis, qWidth+kvWidth, kvWidth, 1)
}

// splitHeads makes queries or keys [batch, heads, tokens, headSize], normed and rotated.
func (b *builder) splitHeads(name string, x *npu.Value, r *rope, t temperature) *npu.Value {
	return b.within(name+"_heads", "Transpose", func() *npu.Value {
		if b.qkNorm == normAllHeads {
			x = b.norm(name+"_norm", x)
		}
		x = npu.Reshape(x, b.Batch, b.Tokens, -1, b.headSize)
		if b.qkNorm == normEachHead {
			x = b.norm(name+"_norm", x)
		}
		x = b.rotate(name+"_rope", x, r)
		if b.qkNorm == normRotated && r != nil {
			x = b.bareNorm(name+"_norm", x)
		}
		return npu.Transpose(b.spread(name, b.temper(name+"_temperature", x, t)), 0, 2, 1, 3)
	})
}

// temperature sharpens the queries of a long text, by 1 + gain · ln(1 + ⌊(position + offset) / period⌋).
type temperature struct {
	gain           float64
	period, offset int
}

// readTemperature gives that of the layers without RoPE.
func readTemperature(s settings) temperature {
	const key = "attn_temperature_tuning"
	if n, isNumber := s.fields[key].(float64); isNumber && n == 0 || !isNumber && !s.flag(key) { // early configs have a number
		return temperature{}
	}
	return temperature{s.number("attn_scale", 0), s.size("floor_scale", 0), 1}
}

// temper scales queries, [batch, tokens, heads, headSize], by a factor for each position.
func (b *builder) temper(name string, q *npu.Value, t temperature) *npu.Value {
	if t.gain == 0 || b.Past+b.Tokens+t.offset <= t.period {
		return q
	}
	if b.temperatures[t] == nil {
		b.temperatures[t] = b.within("temperature", "Embedding", func() *npu.Value {
			factors := lists.Map(lists.Range(0, b.Past+b.Tokens), func(position int) float64 {
				return 1 + t.gain*math.Log1p(float64((position+t.offset)/t.period))
			})
			return npu.Reshape(b.atPositions(b.constant("", npu.F32, factors)), -1, b.Tokens, 1, 1)
		})
	}
	return b.within(name, "Mul", func() *npu.Value { return b.rounded(npu.Mul(wide(q), b.temperatures[t])) })
}

// overContext is within for an operator whose work grows with the context.
func (b *builder) overContext(name, kind string, build func() *npu.Value) *npu.Value {
	return b.g.Within(npu.Source{Name: name, Type: kind, Role: npu.Attention}, build)
}

// attend takes queries [batch, heads, tokens, size] to their mixtures of values, [batch, heads of keys, group, tokens, size of a value].
// The queries of a group are rows of one product, so their keys are read once.
func (b *builder) attend(name string, q *npu.Value, m keyValues, l layer) *npu.Value {
	var queries operand
	scores := b.overContext(name+".scores", "MatMul", func() *npu.Value {
		queries = narrowed(npu.Reshape(q, b.Batch, m.heads, -1, b.Tokens, width(q)), b.leftType())
		factor := l.scoreScale
		if queries.scales != nil { // once for a row, and not for each score
			queries.scales, factor = times(queries.scales, factor), 1
		}
		var parts []*npu.Value
		for _, keys := range m.keys {
			parts = append(parts, softCap(times(scaled(product(queries, keys.values), keys.scales), factor), b.scoreCap))
		}
		if len(parts) == 1 {
			return parts[0]
		}
		return npu.Concat(4, parts...)
	})
	mask, values := b.mask(b.reach(l)), m.values
	weights := b.overContext(name+".softmax", "Softmax", func() *npu.Value {
		if scores = npu.Add(scores, mask); b.sinks {
			score, value := b.sink(name, queries, m.heads)
			scores, values = npu.Concat(4, score, scores), append([]operand{value}, values...)
		}
		return npu.Softmax(scores, 4)
	})
	return b.overContext(name+".mix", "MatMul", func() *npu.Value { return b.mix(weights, values) })
}

// sink is one more key and value, both zero, with each head's learned score added. In that form a fused attention takes it.
func (b *builder) sink(name string, queries operand, heads int) (score *npu.Value, value operand) {
	zeros := b.constant("", b.CacheType, make([]float64, b.headSize))
	zero := func(rows, columns int) *npu.Value {
		return npu.Broadcast(npu.Reshape(zeros, rows, columns), b.Batch, heads, 1, rows, columns)
	}
	if value.values = zero(1, b.headSize); queries.scales != nil {
		value.scales = npu.Reshape(npu.Broadcast(b.g.Scalar(npu.F32, 1), b.Batch*heads), b.Batch, heads, 1, 1, 1)
	}
	learned := npu.Reshape(wide(b.weight(name+".sinks", b.heads)), heads, -1, 1, 1)
	return npu.Add(wide(npu.Dot(queries.values, zero(b.headSize, 1), nil, 0)), learned), value
}

// mix sums the values by their weights.
func (b *builder) mix(weights *npu.Value, values []operand) *npu.Value {
	var sum *npu.Value
	first := 0
	for _, v := range values {
		own := weights
		if len(values) > 1 {
			own = npu.Slice(weights, 4, first, sizeOf(v.values, 3), 1)
			first += width(own)
		}
		part := product(narrowed(scaled(own, v.scales), b.leftType()), v.values)
		if sum != nil {
			part = npu.Add(sum, part)
		}
		sum = part
	}
	return b.rounded(sum)
}
