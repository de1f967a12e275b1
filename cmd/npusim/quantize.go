package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"npulab/cmd/internal/commands"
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

func classAxisFlag(flags *pflag.FlagSet, axis *string) {
	flags.StringVar(axis, "class-axis", "", "the `AXIS` of the first output that holds classes, or none (default: told from the labels and the output)")
}

func quantizeCommand(console commands.Console) *cobra.Command {
	var job commands.Quantize
	cmd := &cobra.Command{
		Use:   "quantize --spec MODEL --quant SCHEME",
		Short: "Quantize a model: its size, accuracy and weakest layers",
		Long: `Quantize a model and list its layers' bits and bytes. The other commands take the
same flags; this one helps to choose them, and exports the result. It needs no board.`,
		Example: `  npusim quantize --spec net.onnx --quant w4a8 --method clip,gptq --calib train.npz --eval test.npz
  npusim quantize --spec net.onnx --quant w4a8 --calib train.npz --plot sensitivity.png
  npusim quantize --spec net.onnx --quant w4a8 --calib train.npz --min-sqnr 25 --out mixed.onnx`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	flags := cmd.Flags()
	modelFlags(flags, &job.Model)
	flags.StringVar(&job.Eval, "eval", "", "compare with the float model on `DATA.npz`; an array named labels adds top-1 and top-5")
	classAxisFlag(flags, &job.ClassAxis)
	flags.BoolVar(&job.Sensitivity, "sensitivity", false, "give the error that each layer causes alone, on --calib")
	flags.StringVar(&job.Plot, "plot", "", "also draw that in `PLOT`: a .png, .svg or .pdf file")
	flags.StringVarP(&job.Out, "out", "o", "", "write the quantized model to `Q.onnx`")
	flags.BoolVar(&job.JSON, "json", false, "print JSON")
	return finish(cmd, "spec", "quant")
}
