package llm

import (
	"cmp"
	"slices"

	"npulab/npu"
	"npulab/npu/parallel"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/sim"
)

// reportVersion is the format_version of reports and curves.
const reportVersion = 1

// Setup says what was simulated.
type Setup struct {
	FormatVersion int    `json:"format_version"`
	Model         string `json:"model"`
	// Device is empty if the model ran on cpu_ref alone. Nothing is then timed.
	Device string `json:"device"`
	// DType is the float type of the activations: the model's, or what the device has in its place.
	DType   npu.DType `json:"dtype"`
	Quant   string    `json:"quant"`
	KVCache npu.DType `json:"kv_cache"`
	Batch   int       `json:"batch"`
	Window  int       `json:"window,omitempty"`
	Sinks   int       `json:"sinks,omitempty"`
	// ServerMS is what [HostMS] adds to each step.
	ServerMS float64 `json:"server_ms_per_step,omitzero"`
	// Speculation is nil for plain decoding.
	Speculation *Speculation `json:"speculation,omitempty"`
	// Chips and Split are set if the model is spread over several chips.
	Chips int            `json:"chips,omitempty"`
	Split parallel.Split `json:"parallel,omitzero"`
	// AllReduce says that chips that share tensors add up partial sums.
	AllReduce bool `json:"all_reduce,omitempty"`
	Quantization
	// ExpectedError is the device's, for each time.
	sim.ExpectedError
}

// Quantization says how the weights were quantized. It is zero for floats.
type Quantization struct {
	Recipe string `json:"recipe,omitempty"`
	// The bits count the scales. Those of the blocks leave out embedding tables, and a head that was tied to one.
	BitsPerWeight      float64 `json:"bits_per_weight,omitempty"`
	BlockBitsPerWeight float64 `json:"block_bits_per_weight,omitempty"`
}

func (d *driver) quantization() Quantization {
	if d.plan.Scheme() == quant.None && (d.plan == nil || len(d.plan.Layers()) == 0) {
		return Quantization{}
	}
	return Quantization{d.plan.Recipe(), d.plan.BitsPerWeight(), d.plan.BlockBitsPerWeight()}
}

// Report is the simulated cost of a prompt and of the tokens after it. No figure in it is measured.
type Report struct {
	Setup
	PromptTokens int `json:"prompt_tokens"`
	NewTokens    int `json:"new_tokens"`
	// CachedTokens are those of the prompt that earlier turns had left in the KV cache.
	CachedTokens int `json:"cached_tokens,omitempty"`
	// Chat says that the prompt was put in the model's chat template.
	Chat bool `json:"chat,omitempty"`

	// ComputeType is the type of most of a decode step's arithmetic, as in its profile.
	ComputeType string `json:"compute_type,omitempty"`

	// PrefillMS is the time to the first token.
	PrefillMS float64 `json:"prefill_ms"`
	// DecodeTokensPerS and EnergyPerTokenMJ are means over the decode steps, and count the whole batch.
	DecodeTokensPerS float64 `json:"decode_tokens_per_s"`
	EnergyPerTokenMJ float64 `json:"energy_per_token_mj,omitzero"`

	// WeightBytes is all constants, with scales and embedding tables.
	WeightBytes int64 `json:"weight_bytes"`
	// KVCacheBytes is the cache at its largest, with its scales.
	KVCacheBytes int64 `json:"kv_cache_bytes"`
	// Fits is false if some step needs more memory than there is, by OverBytes, or if the design
	// is too large for its chip, as Shortages say. The times then assume that there is enough.
	Fits      bool           `json:"fits"`
	OverBytes int64          `json:"over_bytes"`
	Shortages []sim.Shortage `json:"shortages,omitempty"`
	// ChipsNeeded is the fewest chips that could hold a model whose decoding does not fit. It is 0 if no number would, or if only the given split may be at fault.
	ChipsNeeded int `json:"chips_needed,omitempty"`
	// Memories has the most that any step needs of each, on any chip.
	Memories []program.Usage `json:"memories"`

	Prefill Phase `json:"prefill"`
	Decode  Phase `json:"decode"`
	// Points are the decode steps that were compiled.
	Points []Point `json:"points"`

	// Text and Tokens are what [Generate] made, after the prompt.
	Text   string `json:"text,omitempty"`
	Tokens []int  `json:"tokens,omitempty"`
	// Overflows are those of the accumulators meanwhile. Only npu_sim counts them.
	Overflows []sim.Overflow `json:"overflows,omitempty"`

	// multiplied lists the types of cache that the device's matrix units take.
	multiplied []npu.DType
}

func (d *driver) setup(model string) Setup {
	s := Setup{FormatVersion: reportVersion, Model: model, DType: d.dtype, Quant: d.scheme.String(), KVCache: d.step.CacheType, Batch: d.step.Batch, Window: d.step.Window, Sinks: d.step.Sinks}
	s.ServerMS, s.Speculation = d.serverMS, d.describeSpeculation()
	if s.Quantization = d.quantization(); d.device != nil {
		s.Device, s.ExpectedError = d.device.Name, sim.ErrorOf(d.device)
	}
	if d.onSeveralChips() {
		s.Chips, s.Split = d.device.Chips, d.divided.split
		s.AllReduce = d.spread.allReduce && s.Split.Tensor > 1
	}
	return s
}

func (d *driver) report(promptTokens, newTokens int, prefill, decode []share) (*Report, error) {
	all, last := slices.Concat(prefill, decode), decode[len(decode)-1]
	curve := d.curve(decode)
	r := &Report{
		Setup: curve.Setup, PromptTokens: promptTokens, NewTokens: newTokens, Points: curve.Points,
		Prefill: newPhase(prefill), Decode: newPhase(decode), WeightBytes: last.weights, KVCacheBytes: last.cache,
		Memories: slices.Clone(last.profile.Memories), multiplied: d.multiplied, ComputeType: last.profile.ComputeType,
	}
	r.PrefillMS, r.DecodeTokensPerS, r.EnergyPerTokenMJ = r.Prefill.MS, r.Decode.TokensPerS(), r.Decode.perToken(r.Decode.EnergyMJ)
	for _, s := range all {
		for i, m := range s.profile.Memories {
			r.Memories[i].PeakBytes = max(r.Memories[i].PeakBytes, m.PeakBytes)
		}
	}
	r.OverBytes, r.Shortages = overflow(r.Memories), chipShortages(last.profile)
	r.Fits = r.OverBytes == 0 && len(r.Shortages) == 0
	r.Prefill.Operators, r.Decode.Operators = operatorsOf(prefill), operatorsOf(decode)
	var err error
	if r.ChipsNeeded, err = d.chipsNeeded(last.cost); err != nil || !d.why {
		return r, err
	}
	return r, cmp.Or(d.explain(&r.Prefill, prefill[len(prefill)-1].cost), d.explain(&r.Decode, last.cost))
}

// chipShortages follow from the design alone, so every step has the same.
func chipShortages(p *sim.Profile) []sim.Shortage {
	return slices.DeleteFunc(slices.Clone(p.Shortages), func(s sim.Shortage) bool { return s.Kind == "memory" })
}

func overflow(memories []program.Usage) (bytes int64) {
	for _, m := range memories {
		bytes += max(m.PeakBytes-m.CapacityBytes, 0)
	}
	return bytes
}
