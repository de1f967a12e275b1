package commands

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"npulab/internal/jsonout"
	"npulab/internal/readable"
	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/sim"
)

// Run is "npusim run".
type Run struct {
	Artifact      string
	Input         string
	Out           string
	Profile       string
	Backend       string // the artifact's if empty
	AllowOverflow bool
}

// Run evaluates the artifact, and writes its outputs and its profile, or neither.
func (r *Run) Run(ctx context.Context, console Console) (err error) {
	var backend program.Backend
	if r.Backend != "" {
		if backend, err = parseBackend(r.Backend); err != nil {
			return err
		}
	}
	if err := claimOutputs(file{"--out", r.Out}, file{"--profile", r.Profile}); err != nil {
		return err
	}
	console = console.avoiding(r.Out, r.Profile)
	artifact, err := program.LoadArtifact(r.Artifact)
	if err != nil {
		return err
	}
	backend = cmp.Or(backend, artifact.Backend)
	if artifact.Program == nil && (backend == program.NPUSim || r.Profile != "") {
		return fmt.Errorf("%s was compiled for cpu_ref with no board, and npu_sim and --profile need one; compile it again with --board", r.Artifact)
	}
	if artifact.Graph == nil && backend == program.CPURef {
		return fmt.Errorf("%s: %w", r.Artifact, program.ErrNoGraph)
	}
	feed, err := models.ReadArrays(r.Input)
	if err != nil {
		return err
	}
	if feed, err = artifact.Bind(feed); err != nil {
		return fmt.Errorf("%s: %w", r.Input, err)
	}
	result, err := r.evaluate(ctx, artifact, backend, feed)
	if err != nil {
		return fmt.Errorf("%s: %w", r.Artifact, err)
	}
	if err := writing(ctx, func(context.Context) error { return r.write(result) }); err != nil {
		return err
	}
	return console.print(r.summary(portsOf(artifact), backend, result))
}

func (r *Run) evaluate(ctx context.Context, a *program.Artifact, backend program.Backend, feed npu.Feed) (*sim.Result, error) {
	simOptions, refOptions := []sim.Option{sim.WithContext(ctx)}, []ref.Option{ref.WithContext(ctx)}
	if r.AllowOverflow {
		simOptions, refOptions = append(simOptions, sim.AllowOverflow()), append(refOptions, ref.AllowOverflow())
	}
	if backend == program.NPUSim {
		return sim.Run(a.Program, feed, simOptions...)
	}
	outputs, err := ref.Run(a.Graph, feed, refOptions...)
	result := &sim.Result{Outputs: outputs}
	if err == nil && r.Profile != "" {
		// Cycles do not depend on values, so it does not matter who computed those.
		result.Profile, err = sim.Time(a.Program, sim.WithContext(ctx))
	}
	return result, err
}

func (r *Run) write(result *sim.Result) error {
	writeOutputs := func() error { return models.WriteArrays(r.Out, result.Outputs) }
	if r.Profile == "" {
		return writeOutputs()
	}
	profile, err := jsonout.Marshal(result.Profile)
	if err != nil {
		return err
	}
	return writeBoth(r.Profile, "profile", profile, r.Out, writeOutputs)
}

func (r *Run) summary(d ports, backend program.Backend, result *sim.Result) string {
	var b strings.Builder
	fmt.Fprintf(&b, "wrote %s: %s on %s\n", r.Out, d.model, backend)
	b.WriteString(d.outputs)
	if p := result.Profile; p != nil {
		fmt.Fprintf(&b, "simulated on %s%s: %s, %s ms", readable.Line(p.Device), readable.In(p.ComputeType), readable.Plural(p.TotalCycles, "cycle"), readable.Number(p.LatencyMS))
		if p.EnergyMJ > 0 {
			fmt.Fprintf(&b, ", %s mJ", readable.Number(p.EnergyMJ))
		}
		b.WriteString("\n")
	}
	for _, o := range result.Overflows {
		fmt.Fprintf(&b, "  overflow in %s: %s left the accumulator's range\n", readable.Line(o.Name), readable.Plural(o.Count, "addition"))
	}
	if r.Profile != "" {
		fmt.Fprintf(&b, "wrote %s\n", r.Profile)
	}
	return b.String()
}
