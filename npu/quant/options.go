package quant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
)

// Option is a setting of [Quantize], [Prepare] and [Sensitivity]. Methods
// compose, and their order does not matter.
type Option func(*settings)

// ranging says where activations get their scales.
type ranging int

const (
	dynamic ranging = iota + 1
	minMax
	percentile
	leastError
)

type settings struct {
	ctx    context.Context
	scheme Scheme

	group                           int
	hasGroup, evenGroups, perTensor bool
	embeddingBits                   int
	overrides                       []override

	calibrate  bool
	feeds      []npu.Feed
	ranging    ranging
	percentile float64
	integers   bool
	integerIO  bool

	plain                             bool // see [Round]
	clip, smooth, awq, gptq, hadamard bool
	qronos, bias                      bool
	alpha                             float64

	zeroPoints, equalize, pairs bool
	timing                      bool // see [ForTiming]
	defaults
	language
	sparse
	checkpoint

	mixed   bool
	minSQNR float64

	classes classChoice
	metric  *metric
}

type override struct {
	pattern string
	matches func(string) bool
	bits    int
}

// Calibrate gives sample inputs, which serve the default recipe or the methods that are named.
// With [Round] they fix the activations' scales as [MinMax] does.
//
// An array may hold many samples, along the input's leading axis or along a new one before it.
func Calibrate(feeds ...npu.Feed) Option {
	return func(s *settings) { s.calibrate, s.feeds = true, append(s.feeds, feeds...) }
}

// Dynamic computes the activations' scales at run time: one for each row of a
// MatMul, and one for each sample of a Conv.
func Dynamic() Option { return func(s *settings) { s.ranging = dynamic } }

// MinMax fixes one scale for each activation, from its peak on the calibration
// data. An activation that stays at zero there keeps its run-time scales.
func MinMax() Option { return func(s *settings) { s.ranging = minMax } }

// Percentile is [MinMax] for p percent, such as 99.99, of the values that are not zero. The rest saturate.
func Percentile(p float64) Option {
	return func(s *settings) { s.ranging, s.percentile = percentile, p }
}

// MSE is [MinMax] with the range that gives the activation the least squared error.
func MSE() Option { return func(s *settings) { s.ranging = leastError } }

// GroupSize sets how many consecutive weights of an output channel share a
// scale; the last group may be short. With 0, the whole channel shares one.
func GroupSize(n int) Option { return func(s *settings) { s.group, s.hasGroup = n, true } }

// EvenGroups gives each layer the nearest group size that divides its inputs,
// if there is one within a factor of two: 576 inputs get 144 for 128.
func EvenGroups() Option { return func(s *settings) { s.evenGroups = true } }

// PerTensor gives all the weights of a layer one scale.
func PerTensor() Option { return func(s *settings) { s.perTensor = true } }

// EmbeddingBits sets the width of embedding tables, and of a head that is tied
// to one: 8, 4, or 0 to leave them in floats. The default is 8, but 0 in [FP8] and the MX schemes.
func EmbeddingBits(bits int) Option {
	return func(s *settings) { s.embeddingBits, s.hasEmbeddingBits = bits, true }
}

// LayerBits sets the width of the layers and tables whose names match the
// pattern, in which * stands for any text: 4, 8, or 0 for floats. The last match wins.
func LayerBits(pattern string, bits int) Option {
	o := override{pattern, spell.Glob(pattern), bits}
	return func(s *settings) { s.overrides = append(s.overrides, o) }
}

// ClipSearch chooses each weight scale for the least error, rather than to
// cover the peak, and lets 4 bits use -8. It uses calibration data if there are any.
func ClipSearch() Option { return func(s *settings) { s.clip = true } }

// SmoothQuant divides each input channel by its peak to the power alpha, over
// its weights' peak to the power 1-alpha, and multiplies the weights to match.
// The usual alpha is 0.5. It needs [Calibrate].
func SmoothQuant(alpha float64) Option { return func(s *settings) { s.smooth, s.alpha = true, alpha } }

// AWQ scales up the weights of strong input channels, by the power of their
// strength that gives each layer the least error. It needs [Calibrate].
func AWQ() Option { return func(s *settings) { s.awq = true } }

// GPTQ rounds one input's weights at a time, and moves the rest to cancel the
// error in the layer's outputs. It needs [Calibrate].
func GPTQ() Option { return func(s *settings) { s.gptq = true } }

// Qronos is [GPTQ] that also cancels the errors of earlier layers: it fits each layer, with the
// quantized network's inputs, to the float network's outputs. It needs [Calibrate].
func Qronos() Option { return func(s *settings) { s.qronos = true } }

// Hadamard rotates each layer's inputs at run time, in blocks of up to 128
// channels, and its weights to match. That spreads the outliers of both.
func Hadamard() Option { return func(s *settings) { s.hadamard = true } }

// ZeroPoints lets an activation's range be lopsided, as after a ReLU, so that it uses all its integers.
// 16-bit activations have none.
func ZeroPoints() Option { return func(s *settings) { s.zeroPoints = true } }

// Equalize gives a scale to each input channel of a depthwise convolution, which sums no two of
// them. With [Dynamic] scales, each pixel of a 1×1 convolution gets one too.
func Equalize() Option { return func(s *settings) { s.equalize = true } }

// ActivationProducts quantizes the products of two 8-bit activations too, such as attention's.
func ActivationProducts() Option { return func(s *settings) { s.pairs = true } }

// ForTiming says that only cycles are wanted. Without [Calibrate], the weights then become
// shapes-only, so no method needs data or time, and the graph cannot give values.
func ForTiming() Option { return func(s *settings) { s.timing = true } }

// MixedPrecision widens the layers that gain most for their bytes, to 8 bits
// and then to floats, until the outputs' SQNR on the calibration data is at least minSQNR dB.
func MixedPrecision(minSQNR float64) Option {
	return func(s *settings) { s.mixed, s.minSQNR = true, minSQNR }
}

// WithContext stops the work, with the context's error, when ctx ends.
func WithContext(ctx context.Context) Option {
	return func(s *settings) {
		if ctx != nil {
			s.ctx = ctx
		}
	}
}

func newSettings(scheme Scheme, opts []Option) settings {
	s := settings{ctx: context.Background(), scheme: scheme, embeddingBits: 8}
	if scheme.isMinifloat() { // A final norm's largest channels need more digits than a minifloat has.
		s.embeddingBits = 0
	}
	lists.Configure(&s, opts)
	s.timing, s.openScales = s.timing && !s.calibrate, s.ranging == 0 && !s.integers
	if s.ranging == 0 {
		s.ranging = dynamic
		if s.integers || s.calibrate && s.plain && integerActivations[scheme] != 0 && len(s.methods()) == 0 && !s.mixed {
			s.ranging = minMax
		}
	}
	return s
}

// methods lists those in use, in the order in which they act.
func (s *settings) methods() (names []string) {
	if s.fold {
		names = append(names, "folded rotations")
	}
	for i, used := range []bool{s.smooth, s.awq, s.hadamard, s.clip, s.gptq && !s.qronos, s.qronos, s.bias, s.zeroPoints, s.equalize, s.pairs} {
		if used {
			names = append(names, [...]string{"SmoothQuant", "AWQ", "Hadamard", "clip search", "GPTQ", "Qronos", "bias correction",
				"zero points", "equalized channels", "activation products"}[i])
		}
	}
	return names
}

// dataUser names a setting that cannot do without calibration data, if there is one.
func (s *settings) dataUser() string {
	for i, used := range []bool{s.smooth, s.awq, s.gptq, s.qronos, s.bias, s.mixed, s.ranging != dynamic} {
		if used {
			return [...]string{"SmoothQuant", "AWQ", "GPTQ", "Qronos", "bias correction", "mixed precision", "a static activation scale"}[i]
		}
	}
	return ""
}

// Check reports what is wrong with a scheme and its options, for any graph.
func Check(scheme Scheme, opts ...Option) error {
	s := newSettings(scheme, opts)
	return s.check()
}

func validBits(bits int) bool { return bits == 0 || bits == 4 || bits == 8 }

func (s *settings) check() error {
	for _, o := range s.overrides {
		if !validBits(o.bits) {
			return fmt.Errorf("the layers %q cannot have %d bits; choose 4, 8, or 0 for floats", o.pattern, o.bits)
		}
	}
	if err := cmp.Or(s.sparsityFault, s.checkMinifloats()); err != nil {
		return err
	}
	switch {
	case !s.scheme.valid():
		return fmt.Errorf("%v is not a quantization scheme; use one such as quant.W4A8 or quant.W8A8", s.scheme)
	case s.group < 0 || s.group > math.MaxInt32:
		return fmt.Errorf("a group size of %d is out of range; give one such as 128, or 0 for a scale per output channel", s.group)
	case s.perTensor && s.group > 0:
		return errors.New("weights cannot have both groups and one scale per tensor; choose one")
	case !validBits(s.embeddingBits):
		return fmt.Errorf("embeddings cannot have %d bits; choose 4, 8, or 0 for floats", s.embeddingBits)
	case s.smooth && !(s.alpha >= 0 && s.alpha <= 1):
		return fmt.Errorf("the alpha of SmoothQuant must be from 0 to 1, not %v", s.alpha)
	case s.ranging == percentile && !(s.percentile > 50 && s.percentile <= 100):
		return fmt.Errorf("a percentile must be over 50 and at most 100, such as 99.99, not %v", s.percentile)
	case s.mixed && !finite(s.minSQNR):
		return fmt.Errorf("the error budget must be an SQNR in dB, such as 20, not %v", s.minSQNR)
	case s.calibrate && s.scheme == None:
		return errors.New("calibration data need a quantization scheme; choose w8a8, w4a8 or w4a16")
	case s.calibrate && len(s.feeds) == 0:
		return errors.New("there are no calibration data; give Calibrate at least one feed")
	case s.integerIO && s.scheme == None:
		return errors.New("integer inputs and outputs need a quantization scheme; choose w8a8")
	case s.integers && s.ranging == dynamic:
		return errors.New("integer activations need static scales; choose --activations minmax (in Go, quant.MinMax)")
	case s.scheme == W4A16 && (s.ranging != dynamic || s.zeroPoints || s.equalize || s.pairs):
		return fmt.Errorf("%v keeps activations in floats, so they have no scale to fix; choose w4a8", s.scheme)
	}
	return nil
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
