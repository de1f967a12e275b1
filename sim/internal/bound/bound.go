// Package bound gives a time that no program for a model can beat on a device. It looks at no program.
//
// It is the roofline of the whole run: the products at the peak of the units that can do them, or else the
// compulsory traffic at full bandwidth. Other work counts for nothing, since a compiler may fuse it, or make a table of it.
package bound

import (
	"context"
	"math"
	"slices"

	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/machine"
)

// Limits are the work that a run cannot avoid, and the least time for each kind.
type Limits struct {
	// MACs are those that an output depends on, and that no mask hides.
	MACs          int64
	ComputeCycles int64
	// Bytes are the inputs and outputs, and the weights that cannot stay on chip between runs.
	Bytes        int64
	MemoryCycles int64
}

// Of returns the limits of a model on a device.
func Of(ctx context.Context, model *npu.Graph, m *machine.Machine) (_ Limits, err error) {
	defer memory.BeginGuard().End(&err) // a mask may lie in a mapped file
	g, err := model.Primitives()
	if err != nil {
		return Limits{}, err
	}
	if slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Name == "If" }) {
		return ofBranches(ctx, g, m)
	}
	a := &analysis{machine: m, nodes: g.Nodes()}
	a.findMasks(ctx)
	a.findNeeds(g.Outputs())
	macs, compute := a.compute()
	bytes, transfer := a.traffic()
	return Limits{whole(macs), whole(compute), whole(bytes), whole(transfer)}, ctx.Err()
}

// ofBranches returns the limits of a run in which all conditions hold, or of one in which none does, whichever are longer.
func ofBranches(ctx context.Context, g *npu.Graph, m *machine.Machine) (longest Limits, _ error) {
	for side := 1; side <= 2; side++ {
		run, err := g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
			if old.Op().Name != "If" {
				return nil
			}
			return in[min(side, len(in)-1)]
		})
		if err != nil {
			return Limits{}, err
		}
		l, err := Of(ctx, run, m)
		if err != nil {
			return Limits{}, err
		}
		if max(l.ComputeCycles, l.MemoryCycles) >= max(longest.ComputeCycles, longest.MemoryCycles) {
			longest = l
		}
	}
	return longest, nil
}

func whole(x float64) int64 { return int64(min(math.Floor(x), 1<<62)) }

// analysis is what is known of a model in primitives. Its lists go by the nodes' indices.
type analysis struct {
	machine *machine.Machine
	nodes   []*npu.Value
	// hidden is the share of an attention's product that its masks may hide.
	hidden []float64
	// unseen is the share of such a product's operand that need therefore not be loaded.
	unseen []float64
	// read has the elements of each node that some operator computes on, and shown those that reach an output as they are.
	read, shown []region
}

func (a *analysis) needed(v *npu.Value) region { return a.read[v.Index()].union(a.shown[v.Index()]) }

func (a *analysis) isProduct(v *npu.Value) bool { return v.Op().Kind == npu.KindDot && !v.IsConstant() }

func onlyMoves(v *npu.Value) bool {
	return v.Op().Kind == npu.KindView || v.Op().Kind == npu.KindConcat
}
