package commands

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/readable"
	"npulab/internal/spell"
	"npulab/npu/devices"
	"npulab/npu/program"
)

// Compile is "npusim compile".
type Compile struct {
	Model
	Steering
	Board   string
	Backend string
	Emit    string // a level, whose text takes the artifact's place
	Out     string
}

// Run compiles the model and writes the artifact.
func (c *Compile) Run(ctx context.Context, console Console) error {
	backend, err := parseBackend(c.Backend)
	if err != nil {
		return err
	}
	if c.Board == "" && backend != program.CPURef && c.Emit == "" {
		return Usagef("--board is missing (built in: %s); only --backend cpu_ref needs none", strings.Join(devices.Names(), ", "))
	}
	if err := cmp.Or(c.parse(), c.checkPasses()); err != nil {
		return err
	}
	if c.Emit != "" {
		return c.emit(ctx, console)
	}
	if backend == program.CPURef && c.isLowered() {
		return fmt.Errorf("%s: %w", c.Spec, program.ErrNoGraph)
	}
	if err := claimOutputs(file{"--out", c.Out}); err != nil {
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
	d, scheme := portsOf(artifact), fmt.Sprintf(", quant %v", c.scheme)
	if artifact.Graph == nil {
		scheme = ""
	}
	return console.print(fmt.Sprintf("wrote %s: %s%s, for %s\n", c.Out, d.model, scheme, readable.Line(target)) + d.inputs + d.outputs)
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
	p, err := c.compileOn(ctx, device, c.compilerOptions(ctx))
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
