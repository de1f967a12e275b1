package decoder

import (
	"npulab/internal/lists"
	"npulab/npu"
)

// latent describes multi-head latent attention (DeepSeek-AI, 2024). Every head's keys and values are projections of one short
// vector, and the heads share a rotary key. The cache holds just those two, as one head of keys. Its rank is 0 in other models.
type latent struct {
	rank, queryRank int // queryRank is 0 if the queries are projected at once
	// The elements of a head's key that do not turn, those that do, and those of its value.
	plain, rotary, value int
}

// latentEpsilon is that of the latents' norms, which no field sets.
const latentEpsilon = 1e-6

func (c *config) readLatent(s settings) {
	size := func(key string) int { return s.count(key, 1, maxHeadSize) }
	l := latent{size("kv_lora_rank"), s.count("q_lora_rank", 0, maxSize), size("qk_nope_head_dim"), size("qk_rope_head_dim"), size("v_head_dim")}
	if l.rotary%2 != 0 {
		s.fail("qk_rope_head_dim must be even, not %d", l.rotary)
	}
	if n := s.size("num_key_value_heads", c.heads); n != c.heads {
		s.fail("num_key_value_heads is %d, but latent attention needs it to equal num_attention_heads, %d", n, c.heads)
	}
	c.latent, c.kvHeads, c.headSize = l, 1, l.rank+l.rotary
}

// latentStep has what both forms of one layer's attention start from.
type latentStep struct {
	*builder
	name  string
	layer layer
	// The two parts of the queries, [batch, tokens, heads, size].
	plain, rotary *npu.Value
	// cached are the latents with their rotary keys, as [keyValues] has keys.
	cached []operand
	// toKeys and toValues project a latent for each head, and are [heads, rank, size].
	toKeys, toValues *npu.Value
}

// latentHeads gives a row for each token, with the results of all heads.
func (b *builder) latentHeads(i int, x *npu.Value) *npu.Value {
	s, l := latentStep{builder: b, name: layerName(i, "attn"), layer: b.layers[i]}, b.latent
	s.plain, s.rotary = s.queries(x)
	s.cached = s.remember(i, x)
	b.within(s.name+".kv_b_proj", "MatMul", func() *npu.Value {
		both := npu.Reshape(b.matrix(s.name+".kv_b_proj.weight", l.rank, b.heads*(l.plain+l.value)), l.rank, b.heads, -1)
		s.toKeys = npu.Transpose(npu.Slice(both, 2, 0, l.plain, 1), 1, 0, 2)
		s.toValues = npu.Transpose(npu.Slice(both, 2, l.plain, l.value, 1), 1, 0, 2)
		return nil
	})
	switch {
	case b.everyForm:
		return b.within(s.name+".mean", "Add", func() *npu.Value { return times(npu.Add(s.expanded(), s.absorbed()), 0.5) })
	case s.expands():
		return s.expanded()
	}
	return s.absorbed()
}

// expands reports whether that form has fewer MACs. It projects the cached tokens too, but its heads are shorter.
// A cache of four bits is never expanded, since rounding the keys to those again would double their error.
func (s latentStep) expands() bool {
	l, slots := s.latent, s.reach(s.layer).slots(s.Past)
	pairs := float64(s.Tokens) * (float64(slots) + float64(s.Tokens+1)/2)
	return s.CacheType != npu.I4 && s.Tokens > 1 && float64(slots*l.rank*(l.plain+l.value)) < pairs*float64(2*l.rank-l.plain-l.value)
}

func (s latentStep) queries(x *npu.Value) (plain, rotary *npu.Value) {
	l, projection := s.latent, ".q_proj"
	if l.queryRank > 0 {
		x, projection = s.latentNorm(".q_a_norm", s.linear(s.name+".q_a_proj", x, l.queryRank, s.qkvBias)), ".q_b_proj"
	}
	q := npu.Reshape(s.linear(s.name+projection, x, s.heads*(l.plain+l.rotary), false), s.Batch, s.Tokens, s.heads, -1)
	return npu.Slice(q, 3, 0, l.plain, 1), s.rotate(s.name+".q_rope", npu.Slice(q, 3, l.plain, l.rotary, 1), s.layer.rope)
}

func (s latentStep) latentNorm(part string, x *npu.Value) *npu.Value {
	return s.within(s.name+part, "RMSNorm", func() *npu.Value {
		return npu.RMSNorm(x, s.weight(s.name+part+".weight", width(x)), latentEpsilon)
	})
}

func (s latentStep) remember(i int, x *npu.Value) (cached []operand) {
	l := s.latent
	both := npu.Reshape(s.linear(s.name+".kv_a_proj", x, l.rank+l.rotary, s.qkvBias), s.Batch, s.Tokens, 1, -1)
	compressed := s.latentNorm(".kv_a_norm", npu.Slice(both, 3, 0, l.rank, 1))
	key := s.rotate(s.name+".k_rope", npu.Slice(both, 3, l.rank, l.rotary, 1), s.layer.rope)
	s.within(s.name+".cache", "KVCache", func() *npu.Value {
		cached = s.operands(i, keyPart, npu.Transpose(s.spread(s.name+".k", npu.Concat(3, compressed, key)), 0, 2, 1, 3))
		return nil
	})
	return cached
}

// byHead multiplies x, [heads or 1, rows, inputs], by each head's matrix.
func (s latentStep) byHead(part string, x, matrices *npu.Value) *npu.Value {
	return s.within(s.name+part, "MatMul", func() *npu.Value { return npu.MatMul(x, matrices) })
}

// absorbed takes the queries into the latents' space, attends there, and projects only the mixtures.
func (s latentStep) absorbed() *npu.Value {
	l, rows := s.latent, s.Batch*s.Tokens
	q := s.byHead(".q_absorb", npu.Transpose(npu.Reshape(s.plain, rows, s.heads, l.plain), 1, 0, 2), npu.Transpose(s.toKeys, 0, 2, 1))
	q = s.within(s.name+".q_heads", "Transpose", func() *npu.Value {
		q = npu.Transpose(npu.Reshape(q, s.heads, s.Batch, s.Tokens, l.rank), 1, 0, 2, 3)
		return s.spread(s.name+".q", npu.Concat(3, q, npu.Transpose(s.rotary, 0, 2, 1, 3)))
	})
	values := lists.Map(s.cached, func(o operand) operand {
		return operand{npu.Transpose(npu.Slice(o.values, 3, 0, l.rank, 1), 0, 1, 2, 4, 3), o.scales}
	})
	mixed := s.rounded(s.spread(s.name+".mix", s.attend(s.name, q, keyValues{1, s.cached, values}, s.layer))) // spreading undoes itself
	mixed = npu.Transpose(npu.Reshape(mixed, s.Batch, s.heads, s.Tokens, l.rank), 1, 0, 2, 3)
	y := s.byHead(".v_up_proj", npu.Reshape(mixed, s.heads, rows, l.rank), s.toValues)
	return s.rowForEachToken(s.name, npu.Transpose(npu.Reshape(y, s.heads, 1, s.Batch, s.Tokens, l.value), 2, 1, 0, 3, 4))
}

// expanded makes each head's keys and values, and attends as other models do.
func (s latentStep) expanded() *npu.Value {
	l, m := s.latent, keyValues{heads: s.heads}
	for _, o := range s.cached {
		s.within(s.name+".expand", "Transpose", func() *npu.Value {
			tokens, all := width(o.values), o.values
			if o.scales != nil {
				all = npu.Mul(wide(all), o.scales)
			}
			all = npu.Transpose(npu.Reshape(s.rounded(all), s.Batch, 1, -1, tokens), 0, 1, 3, 2)
			latents := npu.Reshape(npu.Slice(all, 3, 0, l.rank, 1), 1, -1, l.rank)
			project := func(part string, matrices *npu.Value) *npu.Value {
				return npu.Transpose(npu.Reshape(s.byHead(part, latents, matrices), s.heads, s.Batch, tokens, -1), 1, 0, 2, 3)
			}
			shared := npu.Broadcast(npu.Slice(all, 3, l.rank, l.rotary, 1), s.Batch, s.heads, tokens, l.rotary)
			m.keys = append(m.keys, keyPart.asOperand(narrowed(npu.Concat(3, project(".k_up_proj", s.toKeys), shared), s.CacheType)))
			m.values = append(m.values, valuePart.asOperand(narrowed(project(".v_up_proj", s.toValues), s.CacheType)))
			return nil
		})
	}
	q := s.within(s.name+".q_heads", "Transpose", func() *npu.Value { return npu.Transpose(npu.Concat(3, s.plain, s.rotary), 0, 2, 1, 3) })
	return s.rowForEachToken(s.name, s.attend(s.name, q, m, s.layer))
}
