package commands

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"npulab/internal/readable"
	"npulab/npu/custom"
	"npulab/npu/models"
)

// Export is "npusim export".
type Export struct {
	Model
	Out string
}

// Run writes the model, and names the carriers that stand for its kernels.
func (e *Export) Run(ctx context.Context, console Console) error {
	if err := e.parse(); err != nil {
		return err
	}
	extension, weights := filepath.Ext(e.Out), ""
	if strings.EqualFold(extension, ".xml") {
		weights = strings.TrimSuffix(e.Out, extension) + ".bin"
	} else if !strings.EqualFold(extension, ".onnx") {
		return Usagef("--out %s: end the name in .xml for OpenVINO IR, or in .onnx", e.Out)
	}
	if err := claimOutputs(file{"--out", e.Out}, file{"the weights' file", weights}); err != nil {
		return err
	}
	g, err := e.load(ctx)
	if err != nil {
		return err
	}
	if err := writing(ctx, func(context.Context) error { return models.Save(e.Out, g) }); err != nil {
		return err
	}
	if weights == "" {
		return console.print(fmt.Sprintf("wrote %s\n", e.Out))
	}
	report, err := custom.Carriers(g)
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

// Carriers is "npusim carriers".
type Carriers struct {
	Model
	JSON bool
}

// Run prints each kernel's carrier, and the refusals.
func (c *Carriers) Run(ctx context.Context, console Console) error {
	if err := c.parse(); err != nil {
		return err
	}
	g, err := c.load(ctx)
	if err != nil {
		return err
	}
	report, err := custom.Carriers(g)
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(map[string]any{"format_version": 1, "nodes": report.Nodes})
	}
	return console.print(strings.TrimRight(report.String(), "\n") + "\n")
}
