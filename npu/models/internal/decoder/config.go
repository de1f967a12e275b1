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
	heads, kvHeads, headSize int
	layers                   []layer
	activation               func(*npu.Value) *npu.Value
	epsilon                  float64
	outputBias, mlpBias      bool
	tied                     bool
	scoreCap, logitCap       float64 // 0 for none
	experts                  experts
	streams                  streams
	stop                     []int
}

type layer struct {
	inner      int // the MLP's width
	window     int // 0 for none
	rope       *rope
	scoreScale float64
	cacheOwner int // the layer whose keys and values this one reads
	sparsity   float64
	routed     bool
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
	"altup_active_idx": "0", "attn_logit_softcapping": "null",
}

func newConfig(fields object) (*config, error) {
	var err error
	given := settings{fields, &err}
	checkHead(given)
	name := given.text("model_type")
	if part, ok := textParts[name]; ok {
		name, given.fields = part, merged(fields, given.object("text_config"))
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
	c := &config{traits: f.traits, family: name, stop: stopTokens(given)}
	c.dtype = torchTypes[strings.TrimPrefix(cmp.Or(given.text("dtype"), given.text("torch_dtype")), "torch.")]
	c.storedType = cmp.Or(c.dtype, npu.F32)
	c.readSizes(s)
	c.readArithmetic(s)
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
		for _, name := range []string{key, cmp.Or(f.aliases[key], key)} {
			if value, ok := given.fields[name]; ok && (name == f.aliases[key] || !f.renames(key)) {
				fields[key] = value
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(onlyValues)) {
		if _, read := fields[key]; !read && given.has(key) && show(given.fields[key]) != onlyValues[key] {
			given.fail("%s is %s, which is not supported; only %s is", key, show(given.fields[key]), onlyValues[key])
		}
	}
	return given.over(fields)
}

// renames says that a field goes only by its alias: its usual name means another thing, or is a
// leftover, as is the hidden_act in the configs of Gemma 2 and its successors.
func (f family) renames(key string) bool {
	return f.aliases[key] != "" && (key == "hidden_act" || slices.Contains(slices.Collect(maps.Values(f.aliases)), key))
}

func (c *config) readSizes(s settings) {
	if c.classic { // GPT-2 has neither setting
		s.fields["num_key_value_heads"], s.fields["head_dim"] = nil, nil
	}
	c.vocab, c.hidden = s.size("vocab_size", 0), s.size("hidden_size", 0)
	c.positions, c.heads = s.size("max_position_embeddings", 0), s.size("num_attention_heads", 0)
	c.kvHeads, c.headSize = s.size("num_key_value_heads", c.heads), s.size("head_dim", max(c.hidden/c.heads, 1))
	switch {
	case !s.has("head_dim") && c.hidden%c.heads != 0:
		s.fail("the hidden size, %d, is not a multiple of the %d attention heads", c.hidden, c.heads)
	case c.heads%c.kvHeads != 0:
		s.fail("num_attention_heads, %d, is not a multiple of num_key_value_heads, %d", c.heads, c.kvHeads)
	case c.headSize > maxHeadSize || c.headSize%2 != 0 && !c.classic:
		s.fail("head_dim must be even and at most %d, not %d", maxHeadSize, c.headSize)
		c.headSize = 2
	}
}

func (c *config) readArithmetic(s settings) {
	name := s.text("hidden_act")
	if c.family == "gemma" && name == "gelu" { // the first releases say so, and mean the approximation
		name = "gelu_pytorch_tanh"
	}
	if c.activation = activations[name]; c.activation == nil {
		s.fail("the activation %.60q is not supported%s", name, spell.SlipOrList(name, slices.Sorted(maps.Keys(activations))))
	}
	c.epsilon, c.tied = s.number("rms_norm_eps", 0), s.flag("tie_word_embeddings")
	c.scoreCap, c.logitCap = s.number("attn_logit_softcapping", 0), s.number("final_logit_softcapping", 0)
	c.outputBias, c.mlpBias = c.classic || s.flag("attention_bias"), c.classic || s.flag("mlp_bias")
	c.qkvBias = c.qkvBias || c.outputBias || s.flag("qkv_bias")
}

func (c *config) readLayers(s settings, f family) {
	n := s.count("num_hidden_layers", 1, maxLayers)
	window := s.count("sliding_window", 0, maxSize)
	if _, optional := s.fields["use_sliding_window"]; optional && !s.flag("use_sliding_window") {
		window = 0
	}
	global, local := c.readRopes(s)
	for i := range n {
		l := layer{rope: global, cacheOwner: i, routed: c.experts.routes(s, i), scoreScale: c.scoreScale(s, i)}
		l.inner = s.item("intermediate_size", i, n).size("intermediate_size", 4*c.hidden)
		if f.slides(s, i, n) {
			l.window, l.rope = window, local
		}
		c.layers = append(c.layers, l)
	}
	if c.streams.count > 0 {
		c.shareCaches(s)
		c.readSparsity(s)
	}
}

func (c *config) scoreScale(s settings, layer int) float64 {
	scale := 1 / math.Sqrt(s.number("query_pre_attn_scalar", float64(c.headSize)))
	if c.streams.count > 0 || c.classic && !s.flag("scale_attn_weights") {
		scale = 1
	}
	if s.flag("scale_attn_by_inverse_layer_idx") {
		scale /= float64(layer + 1)
	}
	return scale
}

func (f family) slides(s settings, i, layers int) bool {
	if !s.has("layer_types") {
		return f.sliding == nil || f.sliding(s, i)
	}
	kind := s.item("layer_types", i, layers).text("layer_types")
	if kind != "sliding_attention" && kind != "full_attention" {
		s.fail("layer_types has %.60q, which is not supported; only full_attention and sliding_attention are", kind)
	}
	return kind == "sliding_attention"
}

// stopTokens reads eos_token_id, which is one id or a list. Ids that no token has are harmless.
func stopTokens(s settings) []int {
	list, isList := s.fields["eos_token_id"].([]any)
	if !isList && s.has("eos_token_id") {
		list = []any{s.fields["eos_token_id"]}
	}
	return lists.Map(list, func(id any) int { return s.over(object{"eos_token_id": id}).count("eos_token_id", -1, maxSize) })
}
