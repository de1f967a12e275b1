package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"npulab/internal/readable"
	"npulab/npu/custom"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
)

const carriersBoard, carriersUsage = "npu3720", "take the carriers from `BOARD`, a name or a YAML file"

type exportJob struct {
	model
	Out, Board string
}

func exportCommand() *cobra.Command {
	var job exportJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "export --spec MODEL --out FILE",
		Short: "Write a model as OpenVINO IR or ONNX",
		Long: `Write a model as OpenVINO IR (NAME.xml and NAME.bin) or as ONNX (NAME.onnx). In IR
a custom kernel becomes its carrier, a stock operator that computes something else.`,
		Example: `  npusim export --spec net.onnx --out net.xml
  npusim export --spec net.yaml --kernel gelu=gelu.c --out net.xml`,
	})
	modelFlags(flags, &job.model)
	flags.StringVar(&job.Board, "board", carriersBoard, carriersUsage)
	flags.StringVarP(&job.Out, "out", "o", "", "write `FILE`, which ends in .xml or .onnx")
	return finish(cmd, "spec", "out")
}

// run writes the model, and names the carriers that stand for its kernels.
func (e *exportJob) run(ctx context.Context, console streams) error {
	if err := e.parse(); err != nil {
		return err
	}
	extension, weights := filepath.Ext(e.Out), ""
	if strings.EqualFold(extension, ".xml") {
		weights = strings.TrimSuffix(e.Out, extension) + ".bin"
	} else if !strings.EqualFold(extension, ".onnx") {
		return usagef("--out %s: end the name in .xml for OpenVINO IR, or in .onnx", e.Out)
	}
	if err := claimOutputs(file{"--out", e.Out}, file{"the weights' file", weights}); err != nil {
		return err
	}
	d, err := devices.Get(e.Board)
	if err != nil {
		return err
	}
	load := e.load
	if e.scheme == quant.None && len(e.recipe) == 0 && e.Calib == "" { // A quantized checkpoint is then saved in floats, which every runtime takes.
		load = e.loadFloat
	}
	g, err := load(ctx)
	if err != nil {
		return err
	}
	if err := writing(ctx, func(context.Context) error { return models.Save(e.Out, g, models.CarriersOf(d)) }); err != nil {
		return err
	}
	if weights == "" {
		return console.print(fmt.Sprintf("wrote %s\n", e.Out))
	}
	report, err := custom.Carriers(g, d)
	if err != nil {
		return err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "wrote %s and %s\n", e.Out, weights)
	for _, n := range report.Nodes {
		fmt.Fprintf(&text, "%s computes its carrier %s there, not kernel %s\n", readable.Line(n.Node), n.Carrier, n.Kernel)
	}
	return console.print(text.String())
}

type carriersJob struct {
	model
	Board string
	JSON  bool
}

func carriersCommand() *cobra.Command {
	var job carriersJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "carriers --spec MODEL --kernel NAME=FILE.c",
		Short: "Show which stock operator carries each custom kernel",
		Long: `Show the stock operator whose place each custom kernel takes, on a board and in
OpenVINO IR, and why each of the others was refused.`,
		Example: "  npusim carriers --spec net.yaml --kernel gelu=gelu.c",
	})
	modelFlags(flags, &job.model)
	flags.StringVar(&job.Board, "board", carriersBoard, carriersUsage)
	flags.BoolVar(&job.JSON, "json", false, "print JSON")
	return finish(cmd, "spec")
}

// run prints each kernel's carrier, and the refusals.
func (c *carriersJob) run(ctx context.Context, console streams) error {
	if err := c.parse(); err != nil {
		return err
	}
	d, err := devices.Get(c.Board)
	if err != nil {
		return err
	}
	g, err := c.load(ctx)
	if err != nil {
		return err
	}
	report, err := custom.Carriers(g, d)
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(map[string]any{"format_version": 1, "nodes": report.Nodes})
	}
	return console.print(strings.TrimRight(report.String(), "\n") + "\n")
}
