package decoder

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/internal/blocks"
	"npulab/npu/models/internal/gguf"
)

// packing is a config's quantization_config: how its matrices are stored. Its format is 0 if they are floats.
type packing struct {
	format int // as package blocks numbers them
	values npu.DType
	// A scale serves a group of inputs and a span of outputs. A group of 0 is all inputs.
	group, span int
	zeroPoints  bool
	reordered   bool // the inputs of a group are not neighbours
	// zerosLessOne marks GPTQ's first format.
	zerosLessOne bool

	// The rest stands in for what the weights would show, if there are none.
	scales      npu.DType // 0 for the model's
	skips, only moduleSet
	head        bool
}

// packings has a reader for each quant_method.
var packings = map[string]func(*packing, settings){
	"gptq": (*packing).readGPTQ, "awq": (*packing).readAWQ, "fp8": (*packing).readFP8, "fbgemm_fp8": (*packing).readFBGEMM,
	"mxfp4": (*packing).readMXFP4, "compressed-tensors": (*packing).readCompressedTensors,
}

func readPacking(config settings) (p packing) {
	if !config.has("quantization_config") {
		return p
	}
	var err error
	s := settings{config.object("quantization_config"), &err}
	if method := strings.ToLower(s.text("quant_method")); packings[method] == nil {
		s.fail("the quant_method %.60q is not supported%s", method, spell.SlipOrList(method, slices.Sorted(maps.Keys(packings))))
	} else {
		p.span = 1
		p.skips.add(s, slices.Concat(s.list("modules_to_not_convert"), s.list("ignored_layers"), s.list("ignore")))
		packings[method](&p, s)
	}
	if err != nil {
		config.fail("quantization_config: %w; give the float model, or for timing a config.json without quantization_config, and a scheme such as w4a16", err)
		return packing{}
	}
	return p
}

// oneOf refuses a field that is given, and is not among the values, which are in JSON.
func (s settings) oneOf(key string, values ...string) {
	if given := show(s.fields[key]); s.has(key) && !slices.Contains(values, strings.ToLower(given)) {
		s.fail("%s is %s, which is not supported; only %s is", key, given, strings.Join(values, " or "))
	}
}

func (p *packing) readIntegers(s settings, bitsKey string) {
	if s.oneOf(bitsKey, "4", "8"); s.count(bitsKey, 4, 8) == 4 {
		p.values = npu.I4
	} else {
		p.values = npu.I8
	}
	p.group = max(s.count("group_size", -1, maxSize), 0)
}

func (p *packing) readGPTQ(s settings) {
	s = s.over(merged(object{"group_size": 128.0, "sym": true}, s.fields))
	p.format, p.scales = blocks.GPTQ, npu.F16
	p.readIntegers(s, "bits")
	for _, key := range []string{"checkpoint_format", "format"} {
		s.oneOf(key, `"gptq"`, `"gptq_v2"`)
	}
	s.oneOf("is_marlin_format", "false")
	s.oneOf("pack_dtype", `"int32"`)
	s.oneOf("dynamic", "{}")
	s.oneOf("rotation", "null")
	s.oneOf("adapter", "null")
	p.zerosLessOne = !strings.EqualFold(s.text("checkpoint_format"), "gptq_v2") && !strings.EqualFold(s.text("format"), "gptq_v2")
	p.zeroPoints, p.reordered, p.head = !s.flag("sym"), s.flag("desc_act") && !s.flag("static_groups") && p.group > 0, s.flag("lm_head")
	for _, modules := range s.list("modules_in_block_to_quantize") {
		p.only.add(s, as[[]any](s, "each of modules_in_block_to_quantize", modules, "a list"))
	}
}

func (p *packing) readAWQ(s settings) {
	s = s.over(merged(object{"group_size": 128.0, "bits": 4.0}, s.fields))
	s.oneOf("bits", "4")
	s.oneOf("version", `"gemm"`)
	s.oneOf("format", `"gemm"`)
	s.oneOf("zero_point", "true")
	if strings.EqualFold(s.text("backend"), "llm-awq") {
		s.fail(`the backend "llm-awq" is not supported; only AutoAWQ's gemm format is`)
	}
	p.format, p.scales, p.zeroPoints = blocks.AWQ, npu.F16, true
	p.readIntegers(s, "bits")
}

func (p *packing) readFP8(s settings) {
	s.oneOf("fmt", `"e4m3"`)
	p.readFBGEMM(s)
	p.readBlocks(s, "weight_block_size")
}

func (p *packing) readFBGEMM(settings) { p.format, p.values, p.scales = blocks.FP8, npu.E4M3, npu.F32 }

func (p *packing) readBlocks(s settings, key string) {
	if s.has(key) {
		p.span, p.group = s.item(key, 0, 2).size(key, 0), s.item(key, 1, 2).size(key, 0)
	}
}

func (p *packing) readMXFP4(s settings) {
	p.format, p.values, p.scales, p.group = blocks.MXFP4, npu.E2M1, npu.E8M0, npu.MXBlock
	p.only.add(s, []any{"experts"})
}

func (p *packing) readCompressedTensors(s settings) {
	formats := []string{`"pack-quantized"`, `"int-quantized"`, `"float-quantized"`, `"naive-quantized"`}
	s.oneOf("format", formats...)
	s.oneOf("quantization_status", `"compressed"`, `"frozen"`)
	s.oneOf("transform_config", "{}")
	s.over(s.object("sparsity_config")).oneOf("format", `"dense"`)
	groups := s.object("config_groups")
	if len(groups) != 1 {
		s.fail("it has %d config_groups, which is not supported; only one is", len(groups))
		return
	}
	name := slices.Collect(maps.Keys(groups))[0]
	group := s.over(s.over(groups).object(name))
	if group.oneOf("format", formats...); !group.has("weights") {
		s.fail("its group %.60q quantizes no weights, which is not supported", name)
	}
	if targets := group.list("targets"); !slices.Contains(targets, "Linear") {
		p.only.add(s, targets)
	}
	w := s.over(merged(object{"symmetric": true, "num_bits": 8.0}, group.object("weights")))
	w.oneOf("type", `"int"`, `"float"`)
	w.oneOf("strategy", `"tensor"`, `"channel"`, `"group"`, `"block"`)
	p.format, p.zeroPoints, p.head = blocks.CompressedTensors, !w.flag("symmetric"), true
	p.reordered = w.fields["actorder"] == true || w.fields["actorder"] == "group" || w.fields["actorder"] == "dynamic"
	p.readIntegers(w, "num_bits")
	if p.readBlocks(w, "block_structure"); w.text("type") == "float" {
		w.oneOf("num_bits", "8")
		p.values = npu.E4M3
	}
}

// forRunTime matches the fixed scales of activations and of a KV cache, which a step finds for itself, and shapes, which the config gives.
var forRunTime = regexp.MustCompile(`\.((input|activation|output|k|v|kv|q|prob)_(scale|scale_ub|zero_point)|weight_shape)$`)

// spares reports whether a quantized checkpoint's tensor may go unused. Packers save biases and zero points even where they are all 0.
func (p *packing) spares(name string, t gguf.Tensor) bool {
	if p.format != 0 && (strings.HasSuffix(name, ".bias") || strings.HasSuffix(name, ".weight_zero_point")) {
		return t.Data == nil || !slices.ContainsFunc(t.Data.Float64s(), func(v float64) bool { return v != 0 })
	}
	return p.format != 0 && forRunTime.MatchString(name)
}

// covers reports whether the matrices of the builder's name would be quantized, in a checkpoint with the given naming.
func (p *packing) covers(name string, names *naming) bool {
	isLayer := strings.HasPrefix(name, "layers.") && !strings.HasSuffix(name, ".router.weight") && !strings.HasSuffix(name, "_expert_gate.weight")
	if p.format == 0 || !strings.HasSuffix(name, ".weight") || !isLayer && (name != "lm_head.weight" || !p.head) {
		return false
	}
	modules := moduleNames(name, names)
	return !slices.ContainsFunc(modules, p.skips.has) && (p.only.isEmpty() || !isLayer || slices.ContainsFunc(modules, p.only.has))
}
