// Package llm drives a language model on a device: a prefill step for the
// prompt, then a decode step for each token, with a KV cache between them.
//
// Every figure comes from a step that was compiled and timed. [Time] and
// [Sweep] need only the model's shapes; [Generate] and [Perplexity] need its weights.
package llm

import (
	"context"
	"io"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/models"
	"npulab/npu/quant"
)

// Option is a setting of this package's functions.
type Option func(*settings)

type settings struct {
	ctx context.Context
	// step has what all steps share: the batch, and the form of the cache.
	step   models.Step
	chunk  int
	spread spread
	why    bool

	scheme          quant.Scheme
	quantOptions    []quant.Option
	plan            *quant.Plan
	rewrite         func(*npu.Graph) (*npu.Graph, error)
	compilerOptions []compiler.Option
	allowOverflow   bool

	textWindow, mostWindows int
	onCPURef                bool
	stream                  io.Writer

	chat        *bool // nil to go by the model
	system      string
	sampling    sampling
	speculation speculation
	serverMS    float64
}

// WithContext stops the work, with the context's error, when ctx ends.
func WithContext(ctx context.Context) Option {
	return func(s *settings) {
		if ctx != nil {
			s.ctx = ctx
		}
	}
}

// Quantize quantizes the weights, once for all steps. For methods that need data, use [Plan].
func Quantize(scheme quant.Scheme, opts ...quant.Option) Option {
	return func(s *settings) { s.scheme, s.quantOptions, s.plan = scheme, opts, nil }
}

// Plan takes weights that are already quantized, by quant.Prepare of what [Calibration] gives.
func Plan(plan *quant.Plan) Option {
	return func(s *settings) { s.scheme, s.quantOptions, s.plan = plan.Scheme(), nil, plan }
}

// Rewrite passes each step's graph through a function before it is quantized,
// such as one that puts in a kernel of your own. It may be called from several goroutines.
func Rewrite(rewrite func(*npu.Graph) (*npu.Graph, error)) Option {
	return func(s *settings) { s.rewrite = rewrite }
}

// CompileWith gives options to the compiler.
func CompileWith(opts ...compiler.Option) Option {
	return func(s *settings) { s.compilerOptions = opts }
}

// KVCache sets the type of the keys and values: F32, F16, BF16, I8 or I4. The default is BF16 for a model
// in that type and otherwise F16, unless the device's matrix units take only another float. With no device it is the model's type.
func KVCache(dtype npu.DType) Option { return func(s *settings) { s.step.CacheType = dtype } }

// Batch works on n sequences at once, which share each pass over the weights. [Perplexity] ignores it.
func Batch(n int) Option { return func(s *settings) { s.step.Batch = n } }

// Window lets a token see only the last tokens, itself included, and the sequence's first sinks.
// The cache then stops growing. A layer with a window of its own keeps the smaller, and no sinks.
func Window(tokens, sinks int) Option {
	return func(s *settings) { s.step.Window, s.step.Sinks = tokens, sinks }
}

// PrefillChunk takes the prompt in steps of that many tokens, in place of one. That needs less memory, and more passes over the weights.
func PrefillChunk(tokens int) Option { return func(s *settings) { s.chunk = tokens } }

// TextWindows cuts a text into windows of that many tokens, and keeps the first most of them.
// With 0, a window is 1,024 tokens or the model's context, and all are kept.
func TextWindows(tokens, most int) Option {
	return func(s *settings) { s.textWindow, s.mostWindows = tokens, most }
}

// OnCPURef takes values from cpu_ref of each program's Graph, in place of npu_sim.
func OnCPURef() Option { return func(s *settings) { s.onCPURef = true } }

// Stream has [Generate] write its text to w as it is made.
func Stream(w io.Writer) Option { return func(s *settings) { s.stream = w } }

// AllowOverflow goes on with a step that the device's arithmetic has spoilt, so that the damage can be studied. See [sim.AllowOverflow].
func AllowOverflow() Option { return func(s *settings) { s.allowOverflow = true } }
