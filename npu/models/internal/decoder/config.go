package decoder

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
)

// Limits on a config, far above any real model's.
const (
	maxSize     = 1 << 24
	maxLayers   = 512
	maxHeadSize = 1 << 12
	maxStreams  = 8
)

// config is a model's design, checked.
type config struct {
	traits
	family     string
	storedType npu.DType // of weights that have no values
	dtype      npu.DType // of activations, and of weights as they are multiplied; 0 until it is known

	vocab, hidden, positions int
	embeddingWidth           int // projected to and from hidden, if that differs
	// With latent attention, the heads share one head of keys, as the cache has it.
	heads, kvHeads, headSize int
	latent                   latent
	layers                   []layer
	activation               func(*npu.Value) *npu.Value
	epsilon                  float64
	outputBias, mlpBias      bool
	tied                     bool
	scoreCap, logitCap       float64 // 0 for none
	multipliers              multipliers
	residual                 residual
	finalNorm                bool
	interleaved              bool // the stored rows for queries and keys have each rotary pair side by side
	draftLayers              int  // that a checkpoint may have after the last, to predict further tokens
	experts                  experts
	streams                  streams
	stop                     []int
	packing                  packing
}

// multipliers scale the embeddings, what each block adds to the residual stream, and the logits.
type multipliers struct{ embedding, residual, logits float64 }

// residual is how a layer's blocks join the residual stream.
type residual int

const (
	sequential residual = iota // the MLP reads what attention has added
	parallel                   // both read the layer's input
	normedSums                 // as sequential, but each norm follows its block's sum
)

type layer struct {
	inner       int   // the MLP's width
	window      int   // 0 for none
	chunked     bool  // the window starts afresh at each multiple of its size
	rope        *rope // nil for none
	temperature temperature
	scoreScale  float64
	cacheOwner  int // the layer whose keys and values this one reads
	sparsity    float64
	routed      bool
}

var activations = map[string]func(*npu.Value) *npu.Value{
	"silu": npu.SiLU, "swish": npu.SiLU, "relu": npu.ReLU, "gelu": npu.GELU,
	"gelu_new": npu.GELUTanh, "gelu_fast": npu.GELUTanh, "gelu_pytorch_tanh": npu.GELUTanh,
}

var torchTypes = map[string]npu.DType{
	"float16": npu.F16, "half": npu.F16, "bfloat16": npu.BF16, "float32": npu.F32, "float": npu.F32, "float64": npu.F32, "double": npu.F32,
}

// onlyValues are fields that would change the arithmetic, with the one value of each that is implemented.
var onlyValues = map[string]string{
	"add_cross_attention": "false", "is_encoder_decoder": "false", "is_causal": "true", "use_bidirectional_attention": "false",
	"pruned_heads": "{}", "per_layer_config": "{}", "partial_rotary_factor": "1", "rope_interleaved": "false",
	"altup_active_idx": "0", "attn_logit_softcapping": "null", "layer_norm_elementwise_affine": "true",
}

func newConfig(fields object) (*config, error) {
	var err error
	given := settings{fields, &err}
	checkHead(given)
	name := given.text("model_type")
	if part, ok := textParts[name]; ok {
		text := given.over(given.object("text_config"))
		tied := given.flag("tie_word_embeddings")
		if name, given.fields = cmp.Or(text.text("model_type"), part), merged(fields, text.fields); tied {
			given.fields["tie_word_embeddings"] = true
		}
		for _, key := range []string{"eos_token_id", "dtype", "torch_dtype"} { // the whole model's come first
			if fields[key] != nil {
				given.fields[key] = fields[key]
			}
		}
	}
	f, ok := families[name]
	switch {
	case err != nil:
		return nil, err
	case name == "":
		return nil, errors.New("it has no model_type, so it is not a Hugging Face model's config")
	case !ok:
		return nil, fmt.Errorf("the model_type %.60q is not supported%s", name, spell.SlipOrList(name, slices.Sorted(maps.Keys(families))))
	}
	s := f.read(given)
	c := &config{traits: f.traits, family: name, stop: stopTokens(given), packing: readPacking(given)}
	c.dtype = torchTypes[strings.TrimPrefix(cmp.Or(given.text("dtype"), given.text("torch_dtype")), "torch.")]
	c.storedType = cmp.Or(c.dtype, npu.F32)
	c.readSizes(s)
	c.readArithmetic(s)
	c.readResidual(s)
	c.experts, c.streams = readExperts(s, f.moe), readStreams(s)
	c.readLayers(s, f)
	return c, err
}

func merged(objects ...object) object {
	all := object{}
	for _, o := range objects {
		maps.Copy(all, o)
	}
	return all
}

// checkHead refuses a model that was saved for another task.
func checkHead(s settings) {
	for _, item := range s.list("architectures") {
		name, _ := item.(string)
		_, task, _ := strings.Cut(name, "For")
		if task != "" && task != "CausalLM" && task != "ConditionalGeneration" && families[s.text("model_type")].defaults != nil {
			s.fail("architectures has %s, but only the head that predicts the next token is supported", show(name))
		}
	}
}

// read lays the given fields over the family's defaults.
func (f family) read(given settings) settings {
	fields := merged(sharedDefaults, f.defaults)
	for key := range fields {
		for _, name := range []string{cmp.Or(f.renamed[key], key), f.aliases[key]} {
			if value, ok := given.fields[name]; ok && name != "" {
				fields[key] = value
			}
		}
	}
	if maps.Copy(fields, f.fixed); f.rope != nil && fields["rope_parameters"] == nil && fields["rope_scaling"] == nil {
		fields["rope_parameters"] = f.rope
	}
	for _, key := range slices.Sorted(maps.Keys(onlyValues)) {
		if _, read := fields[key]; !read && given.has(key) && show(given.fields[key]) != onlyValues[key] {
			given.fail("%s is %s, which is not supported; only %s is", key, show(given.fields[key]), onlyValues[key])
		}
	}
	return given.over(fields)
}

func (c *config) readSizes(s settings) {
	c.vocab, c.hidden = s.size("vocab_size", 0), s.size("hidden_size", 0)
	c.positions, c.heads = s.size("max_position_embeddings", 0), s.size("num_attention_heads", 0)
	c.embeddingWidth = s.size("word_embed_proj_dim", c.hidden)
	if s.reads("kv_lora_rank") {
		c.readLatent(s)
		return
	}
	c.kvHeads, c.headSize = s.size("num_key_value_heads", c.heads), s.size("head_dim", max(c.hidden/c.heads, 1))
	switch {
	case !s.has("head_dim") && c.hidden%c.heads != 0:
		s.fail("the hidden size, %d, is not a multiple of the %d attention heads", c.hidden, c.heads)
	case c.heads%c.kvHeads != 0:
		s.fail("num_attention_heads, %d, is not a multiple of num_key_value_heads, %d", c.heads, c.kvHeads)
	case c.headSize > maxHeadSize || c.headSize%2 != 0 && !c.learnedPositions:
		s.fail("head_dim must be even and at most %d, not %d", maxHeadSize, c.headSize)
		c.headSize = 2
	}
}

func (c *config) readArithmetic(s settings) {
	name := c.meaning(s.text("hidden_act"))
	if c.activation = activations[name]; c.activation == nil {
		s.fail("the activation %.60q is not supported%s", name, spell.SlipOrList(name, slices.Sorted(maps.Keys(activations))))
	}
	c.epsilon, c.tied = s.number("rms_norm_eps", 0), s.flag("tie_word_embeddings")
	c.scoreCap, c.logitCap = s.number("attn_logit_softcapping", 0), s.number("final_logit_softcapping", 0)
	c.outputBias, c.mlpBias = s.flag("attention_bias"), s.flag("mlp_bias")
	c.qkvBias = c.qkvBias || c.outputBias || s.flag("qkv_bias")
	if c.interleaved = s.flag("rope_interleave"); s.turnsOff("use_qk_norm") {
		c.qkNorm = noQKNorm
	}
}

func (t traits) meaning(name string) string { return cmp.Or(t.synonyms[name], name) }

func (c *config) readResidual(s settings) {
	c.multipliers = multipliers{s.factor("embedding_multiplier"), s.factor("residual_multiplier"), 1 / s.factor("logits_scaling")}
	switch {
	case s.flag("use_parallel_residual"):
		c.residual = parallel
	case s.turnsOff("do_layer_norm_before"):
		c.residual = normedSums
	}
	c.finalNorm = c.residual != normedSums && !s.flag("_remove_final_layer_norm")
}

func (c *config) readLayers(s settings, f family) {
	n := s.count("num_hidden_layers", 1, maxLayers)
	c.draftLayers = s.count("num_nextn_predict_layers", 0, maxLayers)
	window, localType, chunked := s.count("sliding_window", 0, maxSize), "sliding_attention", s.reads("attention_chunk_size")
	if chunked {
		window, localType = s.count("attention_chunk_size", 0, maxSize), "chunked_attention"
	} else if s.turnsOff("use_sliding_window") {
		window = 0
	}
	global, local := c.readRopes(s)
	for i := range n {
		l := layer{rope: global, cacheOwner: i, routed: c.experts.routes(s, i), scoreScale: c.scoreScale(s, i, global)}
		l.inner = s.item("intermediate_size", i, n).size("intermediate_size", 4*c.hidden)
		if f.slides(s, i, n, localType) {
			l.window, l.chunked, l.rope = window, chunked && window > 0, local
		}
		if !rotates(s, i) {
			l.rope, l.temperature = nil, readTemperature(s)
		} else if l.rope != nil {
			l.temperature = l.rope.temperature
		}
		c.layers = append(c.layers, l)
	}
	if c.streams.count > 0 {
		c.shareCaches(s)
		c.readSparsity(s)
	}
}

func (c *config) scoreScale(s settings, layer int, r *rope) float64 {
	scale := 1 / math.Sqrt(s.number("query_pre_attn_scalar", float64(c.headSize)))
	switch {
	case s.turnsOff("scale_attn_weights"):
		scale = 1
	case s.reads("attention_multiplier"):
		scale = s.positive("attention_multiplier")
	case c.latent.rank > 0:
		scale = r.sharpness * r.sharpness / math.Sqrt(float64(c.latent.plain+c.latent.rotary))
	}
	if s.flag("scale_attn_by_inverse_layer_idx") {
		scale /= float64(layer + 1)
	}
	return scale
}

func (f family) slides(s settings, i, layers int, localType string) bool {
	if !s.has("layer_types") {
		return f.sliding == nil || f.sliding(s, i)
	}
	kind := s.item("layer_types", i, layers).text("layer_types")
	if kind != localType && kind != "full_attention" {
		s.fail("layer_types has %.60q, which is not supported; only full_attention and %s are", kind, localType)
	}
	return kind == localType
}

// isDraft reports whether a stored weight is in a layer after the last, which predicts further tokens. As in transformers, those are ignored.
func (c *config) isDraft(stored string) bool {
	var layer int
	_, err := fmt.Sscanf(stored, "layers.%d.", &layer)
	return err == nil && layer >= len(c.layers) && layer < len(c.layers)+c.draftLayers
}

// stopTokens reads eos_token_id, which is one id or a list. Ids that no token has are harmless.
func stopTokens(s settings) []int {
	list, isList := s.fields["eos_token_id"].([]any)
	if !isList && s.has("eos_token_id") {
		list = []any{s.fields["eos_token_id"]}
	}
	return lists.Map(list, func(id any) int { return s.over(object{"eos_token_id": id}).count("eos_token_id", -1, maxSize) })
}
