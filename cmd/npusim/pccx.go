package main

import (
	"github.com/spf13/cobra"

	"npulab/cmd/internal/commands"
)

func pccxCommand(console commands.Console) *cobra.Command {
	var job commands.PCCX
	cmd := &cobra.Command{
		Use:   "pccx {LISTING | --artifact ARTIFACT}",
		Short: "Emit, assemble, disassemble or run pccx instructions",
		Long: `Print the pccx instructions of a compiled model, or of a listing. A listing's lines
may be instructions or words in hexadecimal. With --input the instructions are run,
on the artifact's weights.`,
		Example: `  npusim pccx --artifact net.npu --out net.pccx
  npusim pccx net.pccx --hex --out net.hex
  npusim pccx net.hex
  npusim pccx net.pccx --artifact net.npu --input x.npz --out y.npz`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				job.Listing = args[0]
			}
			return job.Run(cmd.Context(), console)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&job.Artifact, "artifact", "", "the `ARTIFACT` that 'npusim compile' wrote for a pccx board")
	flags.BoolVar(&job.Hex, "hex", false, "give only the words, one on a line, without the side table")
	allowOverflowFlag(flags, &job.AllowOverflow)
	flags.StringVar(&job.Input, "input", "", "run on the inputs in `X.npz`, or in a .npy file")
	flags.StringVarP(&job.Out, "out", "o", "", "write the listing to `FILE`; with --input, the outputs")
	return finish(cmd)
}
