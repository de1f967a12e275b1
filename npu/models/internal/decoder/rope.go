package decoder

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
)

// rope is a rotary position embedding. Elements i and i + size/2 of a head are a pair,
// which turns by the token's position times a frequency. Those after the first size stay as they are.
type rope struct {
	name          string
	theta         float64
	size, context int // how many of a head's elements turn; max_position_embeddings
	magnitude     float64
	sharpness     float64 // YaRN's magnitude for the whole of a head, which only latent attention applies
	temperature   temperature
	// shortContext is the length beyond which scale changes, if it does so only once.
	shortContext int
	// scale adjusts the frequency of a pair, in a sequence of the given length.
	scale func(frequency float64, pair, length int) float64
}

// ropeScalings are keyed by rope_type. Each sets a rope's scale and magnitude.
var ropeScalings = map[string]func(r *rope, s settings){
	"default": func(*rope, settings) {},
	"linear":  linearRope, "dynamic": dynamicRope, "llama3": llama3Rope, "yarn": yarnRope, "longrope": longRope,
}

// readRopes takes both spellings: rope_theta beside rope_scaling, and rope_parameters, which may be by layer type.
func (c *config) readRopes(s settings) (global, local *rope) {
	if c.learnedPositions {
		return nil, nil
	}
	read := func(name, layerType, thetaKey string, scaling object) *rope {
		parameters := s.over(s.object("rope_parameters"))
		if parameters.has("full_attention") || parameters.has("sliding_attention") {
			parameters.fields = parameters.object(layerType)
		}
		if scaling["type"] != nil && parameters.has("rope_type") { // the older name must not lose to it
			scaling = merged(object{"rope_type": scaling["type"]}, scaling)
		}
		fields := merged(object{"rope_theta": s.fields[thetaKey], "original_max_position_embeddings": float64(c.positions),
			"partial_rotary_factor": s.fields["partial_rotary_factor"]}, parameters.fields, scaling)
		if s.has("original_max_position_embeddings") {
			fields["original_max_position_embeddings"] = s.fields["original_max_position_embeddings"]
		}
		return c.newRope(name, s, s.over(fields))
	}
	// Beside a rope_scaling, transformers drops all of rope_parameters, which is seldom what was meant.
	if theta := s.object("rope_parameters")["rope_theta"]; len(s.object("rope_scaling")) > 0 && theta != nil && show(theta) != show(merged(s.fields, s.object("rope_scaling"))["rope_theta"]) {
		s.fail("rope_scaling would replace rope_parameters and its rope_theta; move its fields there")
	}
	global = read("rope", "full_attention", "rope_theta", s.object("rope_scaling"))
	if !c.localRope {
		return global, global
	}
	return global, read("local_rope", "sliding_attention", "rope_local_base_freq", nil)
}

// newRope reads a rope's own settings s, in a model that has the others.
func (c *config) newRope(name string, model, s settings) *rope {
	r := &rope{name: name, theta: s.positive("rope_theta"), context: c.positions, magnitude: 1, sharpness: 1}
	r.scale = func(frequency float64, _, _ int) float64 { return frequency }
	for _, key := range []string{"partial_rotary_factor", "mrope_section", "llama_4_scaling_beta"} {
		if !model.reads(key) && s.has(key) && show(s.fields[key]) != onlyValues[key] {
			s.fail("%s is %s, which is not supported", key, show(s.fields[key]))
		}
	}
	head, share := cmp.Or(c.latent.rotary, c.headSize), 1.0
	if s.has("partial_rotary_factor") {
		share = s.positive("partial_rotary_factor")
	}
	if r.size = int(float64(head) * min(share, 1)); share > 1 || r.size == 0 || r.size%2 != 0 {
		s.fail("partial_rotary_factor (or rotary_pct) is %v, but must turn an even number of a head's %d elements", share, head)
		r.size = 2
	}
	if beta := s.number("llama_4_scaling_beta", 0); beta > 0 {
		r.temperature = temperature{gain: beta, period: s.size("original_max_position_embeddings", 0)}
	}
	kind := c.meaning(cmp.Or(s.text("rope_type"), s.text("type"), "default"))
	if scaling, ok := ropeScalings[kind]; ok {
		scaling(r, s)
	} else {
		s.fail("the rope_type %.60q is not supported%s", kind, spell.SlipOrList(kind, slices.Sorted(maps.Keys(ropeScalings))))
	}
	return r
}

// rotates reports whether layer i has RoPE, as a 1 in no_rope_layers says.
func rotates(s settings, i int) bool {
	if len(s.list("no_rope_layers")) > 0 {
		return s.item("no_rope_layers", i, s.count("num_hidden_layers", 1, maxLayers)).count("no_rope_layers", 0, 1) == 1
	}
	return !s.reads("no_rope_layer_interval") || (i+1)%s.size("no_rope_layer_interval", 0) != 0
}

func linearRope(r *rope, s settings) {
	factor := s.positive("factor")
	r.scale = func(frequency float64, _, _ int) float64 { return frequency / factor }
}

// dynamicRope raises theta once the sequence outgrows the context.
func dynamicRope(r *rope, s settings) {
	factor := s.positive("factor")
	r.scale = func(frequency float64, pair, length int) float64 {
		growth := factor*float64(max(length, r.context))/float64(r.context) - (factor - 1)
		return frequency / math.Pow(growth, float64(2*pair)/float64(max(r.size-2, 1)))
	}
}

// blend slows a frequency by factor, to the degree given, from 0 to 1.
func blend(frequency, factor, degree float64) float64 {
	degree = min(max(degree, 0), 1)
	return frequency/factor*degree + frequency*(1-degree)
}

// llama3Rope slows the pairs that turn only a few times in the original context.
func llama3Rope(r *rope, s settings) {
	factor, original := s.positive("factor"), s.positive("original_max_position_embeddings")
	low, high := s.positive("low_freq_factor"), s.positive("high_freq_factor")
	if high < low {
		s.fail("high_freq_factor, %v, is below low_freq_factor, %v", high, low)
	}
	r.scale = func(frequency float64, _, _ int) float64 {
		turns := original * frequency / (2 * math.Pi)
		return blend(frequency, factor, (high-turns)/(high-low))
	}
}

// yarnRope does likewise along a ramp of pairs, and sharpens the scores.
func yarnRope(r *rope, s settings) {
	original := s.positive("original_max_position_embeddings")
	factor := s.number("factor", float64(r.context)/original)
	sharpness := func(weight float64) float64 { return 1 + 0.1*weight*math.Log(max(factor, 1)) }
	r.magnitude, r.sharpness = sharpness(1), sharpness(s.number("mscale_all_dim", 0))
	if above, below := s.number("mscale", 0), s.number("mscale_all_dim", 0); above > 0 && below > 0 {
		r.magnitude = sharpness(above) / sharpness(below)
	}
	r.magnitude = s.number("attention_factor", r.magnitude)

	pairThatTurns := func(times float64) float64 {
		return float64(r.size) * math.Log(original/(times*2*math.Pi)) / (2 * math.Log(r.theta))
	}
	first, last := pairThatTurns(s.number("beta_fast", 32)), pairThatTurns(s.number("beta_slow", 1))
	if !s.has("truncate") || s.flag("truncate") {
		first, last = math.Floor(first), math.Ceil(last)
	}
	first, last = max(first, 0), min(last, float64(r.size-1))
	r.scale = func(frequency float64, pair, _ int) float64 {
		return blend(frequency, factor, (float64(pair)-first)/cmp.Or(last-first, 0.001))
	}
}

// longRope has a divisor for each pair, and another once the sequence outgrows the original context.
func longRope(r *rope, s settings) {
	original := s.positive("original_max_position_embeddings")
	factor := s.number("factor", float64(r.context)/original)
	r.magnitude = s.number("attention_factor", math.Sqrt(1+math.Log(max(factor, 1))/math.Log(original)))
	r.shortContext = int(min(original, maxSize))
	var short, long []float64
	for pair := range r.size / 2 {
		short = append(short, s.item("short_factor", pair, r.size/2).positive("short_factor"))
		long = append(long, s.item("long_factor", pair, r.size/2).positive("long_factor"))
	}
	r.scale = func(frequency float64, pair, length int) float64 {
		if float64(length) > original {
			return frequency / long[pair]
		}
		return frequency / short[pair]
	}
}

// rotation is the cosines and sines for a step's tokens, [batch or 1, tokens, 1, size/2].
type rotation struct{ cos, sin *npu.Value }

// rotation looks angles up in constant tables: a device's narrow floats could not compute them.
func (b *builder) rotation(r *rope) rotation {
	if known, ok := b.rotations[r]; ok {
		return known
	}
	b.within(r.name, "RoPE", func() *npu.Value {
		length := b.Past + b.Tokens
		by := b.rotationAt(r, length, ".frequencies")
		if b.Past > 0 && r.shortContext > 0 && length > r.shortContext { // the cache may not be full, so the sequence may still be short
			last := npu.Reshape(npu.Slice(b.positionIDs, 1, b.Tokens-1, 1, 1), b.Batch, 1, 1, 1)
			isShort, short := npu.Less(last, b.g.Scalar(npu.I64, float64(r.shortContext))), b.rotationAt(r, r.shortContext, ".short_frequencies")
			by = rotation{npu.Where(isShort, short.cos, by.cos), npu.Where(isShort, short.sin, by.sin)}
		}
		b.rotations[r] = by
		return nil
	})
	return b.rotations[r]
}

// rotationAt has the frequencies for a sequence of the given length.
func (b *builder) rotationAt(r *rope, length int, suffix string) rotation {
	frequencies := make([]float64, r.size/2)
	for pair := range frequencies {
		frequencies[pair] = r.scale(math.Pow(r.theta, -float64(2*pair)/float64(r.size)), pair, length)
	}
	positions := npu.Reshape(npu.Cast(b.count(b.Past+b.Tokens), npu.F32), b.Past+b.Tokens, 1)
	angles := npu.Mul(positions, b.constant(r.name+suffix, npu.F32, frequencies))
	table := func(wave func(*npu.Value) *npu.Value) *npu.Value {
		return npu.Reshape(b.atPositions(b.rounded(times(wave(angles), r.magnitude))), -1, b.Tokens, 1, r.size/2)
	}
	return rotation{table(npu.Cos), table(npu.Sin)}
}

// rotate turns x, [batch, tokens, heads, size or more].
func (b *builder) rotate(name string, x *npu.Value, r *rope) *npu.Value {
	if r == nil {
		return x
	}
	by := b.rotation(r)
	return b.within(name, "RoPE", func() *npu.Value {
		first, second := npu.Slice(x, 3, 0, r.size/2, 1), npu.Slice(x, 3, r.size/2, r.size/2, 1)
		parts := []*npu.Value{
			npu.Sub(npu.Mul(first, by.cos), npu.Mul(second, by.sin)),
			npu.Add(npu.Mul(second, by.cos), npu.Mul(first, by.sin)),
		}
		if rest := width(x) - r.size; rest > 0 {
			parts = append(parts, npu.Slice(x, 3, r.size, rest, 1))
		}
		return npu.Concat(3, parts...)
	})
}

// pairsApart reorders the rows of a stored weight that makes interleaved pairs, so that no step has to. Others stay as they are.
func (b *builder) pairsApart(name string, v *npu.Value) *npu.Value {
	is := func(part string) bool { return strings.Contains(name, ".attn."+part+".") }
	head, rotary := b.headSize, cmp.Or(b.latent.rotary, b.headSize)
	switch {
	case b.weights == nil || !b.interleaved || !is("q_proj") && !is("k_proj") && !is("q_b_proj") && !is("kv_a_proj"):
		return v
	case b.latent.rank > 0 && !is("kv_a_proj"):
		head = b.latent.plain + rotary
	}
	heads := sizeOf(v, 0) / head
	apart := func(rows *npu.Value) *npu.Value {
		return npu.Transpose(npu.Reshape(rows, heads, rotary/2, 2, -1), 0, 2, 1, 3)
	}
	if rotary == head {
		return npu.Reshape(apart(v), v.Shape()...)
	}
	rows := npu.Reshape(v, heads, head, -1) // of which the last turn
	turning := npu.Reshape(apart(npu.Slice(rows, 1, head-rotary, rotary, 1)), heads, rotary, -1)
	return npu.Reshape(npu.Concat(1, npu.Slice(rows, 1, 0, head-rotary, 1), turning), v.Shape()...)
}
