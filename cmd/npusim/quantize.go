package main

import (
	"github.com/spf13/pflag"

	"npulab/internal/commands"
)

func quantFlags(flags *pflag.FlagSet, q *commands.Quantization) {
	flags.StringVar(&q.Quant, "quant", "", "quantize with `SCHEME`: none (the default), w8a8, w4a8 or w4a16")
	recipeFlags(flags, q)
}

// recipeFlags are all the flags of quantization but --quant.
func recipeFlags(flags *pflag.FlagSet, q *commands.Quantization) {
	flags.StringSliceVar(&q.Methods, "method", nil, "improve on rounding with a `LIST` of clip, smoothquant[=0.5], awq, gptq and hadamard")
	flags.StringVar(&q.Calib, "calib", "", "calibrate on the samples in `X.npz`, or a language model on a .txt file")
	flags.IntVar(&q.CalibTokens, "calib-tokens", commands.DefaultCalibTokens, "use the first `N` tokens of that text")
	flags.StringVar(&q.Group, "group", "", "a weight scale for each `N` weights, or each channel or tensor (default 128 in 4 bits, channel in 8)")
	flags.BoolVar(&q.EvenGroups, "even-groups", false, "give each layer the nearest group size that divides its inputs")
	flags.StringVar(&q.Activations, "activations", "", "their `SCALES`: dynamic, minmax, percentile[=99.99] or mse (default dynamic; minmax with --calib alone)")
	flags.BoolVar(&q.IntegerActivations, "integer-activations", false, "with static scales, give skip connections and max pools the integers too")
	flags.StringVar(&q.EmbeddingBits, "embedding-bits", "", "the `BITS` of embedding tables and a tied head: 8 (the default), 4 or float")
	flags.StringArrayVar(&q.LayerBits, "layer-bits", nil, "set some layers' width, as `'*.down_proj=8'`; repeat for others")
	flags.StringVar(&q.MinSQNR, "min-sqnr", "", "widen layers until the outputs' SQNR on --calib is `DB` or more")
}
