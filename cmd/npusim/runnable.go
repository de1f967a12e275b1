package main

import (
	"context"
	"fmt"

	"npulab/internal/readable"
	"npulab/npu"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/npu/triton"
	"npulab/sim"
)

// runnable is an artifact in memory: a program, a graph, or both.
type runnable struct {
	*program.Artifact
	source string     // what errors call it
	found  *quantized // if it is what "quantize" made
	cached *sim.Session
	// Of a Triton kernel: its profile has the cycles of each line, and it may have been chosen from several.
	byLine bool
	tuning *triton.Tuning
}

func openArtifact(ctx context.Context, path string) (*runnable, error) {
	if held := heldAs(ctx, "artifact"); held != nil {
		return held, nil
	}
	artifact, err := program.LoadArtifact(path)
	return &runnable{Artifact: artifact, source: path}, err
}

func (r *runnable) session(ctx context.Context) (_ *sim.Session, err error) {
	if r.Program == nil {
		return nil, fmt.Errorf("%s has no board, and npu_sim and a profile need one; compile it with --board", r.source)
	}
	if r.cached == nil {
		r.cached, err = sim.NewSession(r.Program, sim.WithContext(ctx))
	}
	return r.cached, err
}

func (r *runnable) profile(ctx context.Context) (*sim.Profile, error) {
	s, err := r.session(ctx)
	if err != nil {
		return nil, err
	}
	profile := s.Profile()
	if r.byLine {
		profile.Why, err = sim.Why(r.Program, sim.WithContext(ctx))
	}
	return profile, err
}

type port struct {
	Name  string    `json:"name"`
	DType npu.DType `json:"dtype"`
	Shape []int     `json:"shape"`
}

type ports struct {
	Model   string `json:"model"`
	Inputs  []port `json:"inputs"`
	Outputs []port `json:"outputs"`
}

func (r *runnable) ports() ports {
	d := ports{Inputs: []port{}}
	add := func(list *[]port, name string, dtype npu.DType, shape npu.Shape) {
		*list = append(*list, port{name, dtype, append([]int{}, shape...)})
	}
	if p := r.Program; p != nil {
		for list, given := range map[*[]port][]tile.Port{&d.Inputs: p.Inputs, &d.Outputs: p.Outputs} {
			for _, one := range given {
				add(list, one.Name, p.Tensors[one.Tensor].DType, one.Shape)
			}
		}
		d.Model = p.Name
		return d
	}
	for _, in := range r.Graph.Inputs() {
		add(&d.Inputs, in.Name(), in.DType(), in.Shape())
	}
	for _, out := range r.Graph.Outputs() {
		add(&d.Outputs, out.Name, out.Value.DType(), out.Value.Shape())
	}
	d.Model = r.Graph.Name()
	return d
}

func portLines(kind string, list []port) (text string) {
	for _, p := range list {
		text += fmt.Sprintf("  %-6s %s: %v%v\n", kind, readable.Line(p.Name), p.DType, npu.Shape(p.Shape))
	}
	return text
}
