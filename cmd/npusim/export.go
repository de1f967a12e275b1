package main

import (
	"github.com/spf13/cobra"

	"npulab/cmd/internal/commands"
)

func exportCommand(console commands.Console) *cobra.Command {
	var job commands.Export
	cmd := &cobra.Command{
		Use:   "export --spec MODEL --out FILE",
		Short: "Write a model as OpenVINO IR or ONNX",
		Long: `Write a model as OpenVINO IR (NAME.xml and NAME.bin) or as ONNX (NAME.onnx). In IR
a custom kernel becomes its carrier, a stock operator that computes something else.`,
		Example: `  npusim export --spec net.onnx --out net.xml
  npusim export --spec net.yaml --kernel gelu=gelu.c --out net.xml`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	modelFlags(cmd.Flags(), &job.Model)
	cmd.Flags().StringVarP(&job.Out, "out", "o", "", "write `FILE`, which ends in .xml or .onnx")
	return finish(cmd, "spec", "out")
}

func carriersCommand(console commands.Console) *cobra.Command {
	var job commands.Carriers
	cmd := &cobra.Command{
		Use:   "carriers --spec MODEL --kernel NAME=FILE.c",
		Short: "Show which stock operator carries each custom kernel",
		Long: `Show the stock operator whose place each custom kernel takes, on npu3720 and in
OpenVINO IR, and why each of the others was refused.`,
		Example: "  npusim carriers --spec net.yaml --kernel gelu=gelu.c",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	modelFlags(cmd.Flags(), &job.Model)
	cmd.Flags().BoolVar(&job.JSON, "json", false, "print JSON")
	return finish(cmd, "spec")
}
