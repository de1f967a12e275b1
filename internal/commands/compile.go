package commands

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/readable"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
)

// Compile is "npusim compile".
type Compile struct {
	Model
	Board   string
	Backend string
	Out     string
}

// Run compiles the model and writes the artifact.
func (c *Compile) Run(ctx context.Context, console Console) error {
	backend, err := parseBackend(c.Backend)
	if err != nil {
		return err
	}
	if c.Board == "" && backend != program.CPURef {
		return Usagef("--board is missing (built in: %s); only --backend cpu_ref needs none", strings.Join(devices.Names(), ", "))
	}
	if err := c.parse(); err != nil {
		return err
	}
	if err := checkOutputs([]file{{"--out", c.Out}}, c.files(c.Board)...); err != nil {
		return err
	}
	console = console.avoiding(c.Out)
	artifact, err := c.build(ctx, backend)
	if err != nil {
		return err
	}
	if err := writing(ctx, func(ctx context.Context) error { return artifact.Save(ctx, c.Out) }); err != nil {
		return err
	}
	target := string(backend)
	if p := artifact.Program; p != nil {
		target = p.Device.Name + " on " + target
	}
	var b strings.Builder
	fmt.Fprintf(&b, "wrote %s: %s, quant %v, for %s\n", c.Out, readable.Line(artifact.Graph.Name()), c.scheme, readable.Line(target))
	for _, in := range artifact.Graph.Inputs() {
		b.WriteString(portLine("input", in.Name(), in))
	}
	for _, out := range artifact.Graph.Outputs() {
		b.WriteString(portLine("output", out.Name, out.Value))
	}
	return console.print(b.String())
}

func portLine(kind, name string, v *npu.Value) string {
	return fmt.Sprintf("  %-6s %s: %v%v\n", kind, readable.Line(name), v.DType(), v.Shape())
}

func (c *Compile) build(ctx context.Context, backend program.Backend) (*program.Artifact, error) {
	if c.Board == "" {
		g, err := c.load(ctx)
		return &program.Artifact{Backend: backend, Graph: g}, err
	}
	device, err := devices.Get(c.Board) // first, since the model may take long to load
	if err != nil {
		return nil, err
	}
	g, err := c.load(ctx)
	if err != nil {
		return nil, err
	}
	p, err := compiler.Compile(g, device, compiler.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	return &program.Artifact{Backend: backend, Program: p, Graph: p.Graph}, nil
}

func parseBackend(name string) (program.Backend, error) {
	known := []string{string(program.NPUSim), string(program.CPURef)}
	if !slices.Contains(known, strings.ToLower(name)) {
		return "", Usagef("--backend: unknown back end %q%s", name, spell.HintOrList(name, known))
	}
	return program.Backend(strings.ToLower(name)), nil
}
