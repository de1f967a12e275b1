package sweep

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/sim/llm"
)

// TimeWith gives [RunLanguageModel] the options for each llm.Time. A space's Quant and Batches take the place of theirs.
func TimeWith(opts ...llm.Option) Option {
	return func(s *settings) { s.timeWith = append(s.timeWith, opts...) }
}

// Workload is what a sweep of a language model times for each sequence.
type Workload struct {
	PromptTokens int `json:"prompt_tokens"`
	NewTokens    int `json:"new_tokens"`
}

// Tokens is what a design achieves on a language model, as in llm.Report. The rest of its [Cost] is that of a mean decode step.
type Tokens struct {
	PrefillMS        float64 `json:"prefill_ms"`
	DecodeTokensPerS float64 `json:"decode_tokens_per_s"`
	EnergyPerTokenMJ float64 `json:"energy_per_token_mj,omitempty"`
	// Parallel is the split among several chips.
	Parallel string `json:"parallel,omitempty"`
}

// RunLanguageModel is [Run] for a prompt and the tokens after it, as llm.Time gives them. By default it finds the
// front of tokens a second, energy a token and area.
func RunLanguageModel(m *models.LanguageModel, space Space, promptTokens, newTokens int, opts ...Option) (*Results, error) {
	workload := &Workload{promptTokens, newTokens}
	j, err := configure(space, workload, opts)
	if err != nil {
		return nil, err
	}
	if j.data != nil || j.compileWith != nil {
		return nil, errors.New("a sweep of a language model takes neither Accuracy nor CompileWith; use llm.Perplexity, and TimeWith(llm.CompileWith(...))")
	}
	r := j.newResults()
	r.Workload = workload
	options := make([][]llm.Option, len(j.schemes))
	for i, scheme := range j.schemes {
		options[i] = append(slices.Clone(j.timeWith), llm.WithContext(j.ctx))
		recipe := j.quantOptions
		if scheme == quant.None {
			recipe = quant.SparsityOf(recipe...)
		}
		if len(space.Quant) > 0 {
			options[i] = append(options[i], llm.Quantize(scheme, recipe...))
		}
		identity, err := llm.Identify(m, promptTokens, newTokens, options[i]...)
		if err != nil {
			return nil, err
		}
		if identity.FixesChips && slices.ContainsFunc(j.fields, func(f Field) bool { return f.Path == "chips" }) {
			return nil, errors.New("the sweep sets `chips`, so it takes neither --chips nor --parallel (in Go, llm.Chips and llm.Parallel); leave out one or the other")
		}
		if j.graphs, j.options = append(j.graphs, identity.Graphs...), j.options+identity.Options; !identity.Complete {
			j.incomparable = true
		}
		r.Model = identity.Graphs[0].Name()
	}
	return j.run(r, nil, func(c choice, p *Point) {
		d, err := j.design(c)
		var report *llm.Report
		if err == nil {
			own := options[c.scheme]
			if c.Batch > 0 {
				own = append(slices.Clip(own), llm.Batch(c.Batch))
			}
			report, err = llm.Time(m, d, promptTokens, newTokens, own...)
		}
		p.fillTokens(d, report, err)
	})
}

func (p *Point) fillTokens(d *devices.Device, r *llm.Report, refusal error) {
	if refusal != nil {
		p.fill(d, nil, refusal)
		return
	}
	step, steps := r.Decode, float64(r.NewTokens)
	if r.Speculation != nil { // Its Steps are rounded.
		steps /= r.Speculation.TokensPerStep
	}
	p.setArea(step.Profile.Area)
	p.Quant, p.Fits, p.Reason, p.ExpectedError = r.Quant, r.Fits, strings.Join(r.Lacks(), "; "), r.ExpectedError
	p.Cost = &Cost{
		TotalCycles: int64(step.MS/steps*step.Profile.ClockMHz*1e3 + 0.5), LatencyMS: tidy(step.MS / steps), EnergyMJ: tidy(step.EnergyMJ / steps), PowerW: tidy(step.EnergyMJ / step.MS),
		GlobalBytes: int64(step.GlobalBytes / steps), DRAMBytes: int64(step.DRAMBytes / steps), ComputeType: r.ComputeType, Quantization: step.Profile.Quantization,
		Tokens: &Tokens{PrefillMS: tidy(r.PrefillMS), DecodeTokensPerS: tidy(r.DecodeTokensPerS), EnergyPerTokenMJ: tidy(r.EnergyPerTokenMJ)},
	}
	if r.Chips > 1 {
		if p.Parallel = fmt.Sprint(r.Split); p.AreaMM2 != nil {
			p.AreaMM2 = new(tidy(*p.AreaMM2 * float64(r.Chips)))
		}
	}
}
