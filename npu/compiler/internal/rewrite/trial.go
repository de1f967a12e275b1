package rewrite

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// leastSpeedup is what another way to compute a node must gain. A trial lacks the neighbours that fuse with it, and such a way rounds differently.
const leastSpeedup = 1.1

// trials chooses among ways to compute nodes, by tiling each in a graph of its own. Like nodes are tried once.
type trials struct {
	*Graph
	footprint int64
	chosen    map[string]int
	fault     error
}

func newTrials(g *Graph) *trials {
	t := &trials{Graph: g, chosen: map[string]int{}}
	for _, v := range g.Nodes() {
		if len(v.Inputs()) == 0 {
			t.footprint += int64(v.DType().Bytes(v.Shape().Len()))
		}
	}
	return t
}

// fastest returns one of so many ways, of which the first is the model's own. build makes each in a new graph.
func (t *trials) fastest(ways int, build func(way int) *npu.Value) (best int) {
	isolated := func(way int) *Graph {
		y := build(way)
		y.Graph().Output("y", y)
		return &Graph{Graph: y.Graph(), Options: t.Options, folded: true, fusion: fusion{chains: true, epilogues: t.WillFuseEpilogues}}
	}
	own := isolated(0)
	key := own.Key()
	if best, known := t.chosen[key]; known || t.fault != nil {
		return best
	}
	cycles, err := t.Cycles(own, t.footprint)
	least := float64(cycles) / leastSpeedup
	for way := 1; way < ways && err == nil; way++ {
		if cycles, err = t.Cycles(isolated(way), t.footprint); err == nil && float64(cycles) < least {
			best, least = way, float64(cycles)
		}
	}
	t.chosen[key], t.fault = best, err
	return best
}

// standIns returns operands like a node's own in a new graph: dense inputs, and weights that are widened as its own are.
func (t *trials) standIns(v *npu.Value) []*npu.Value {
	g := npu.NewGraph("")
	var ids *npu.Value
	var standIn func(in *npu.Value) *npu.Value
	standIn = func(in *npu.Value) *npu.Value {
		name := fmt.Sprint("x", len(g.Nodes()))
		switch {
		case isPickedWeights(in) && (ids == nil || slices.Equal(ids.Shape(), in.Shape()[:2])):
			if ids == nil {
				ids = g.Input("ids", npu.I32, in.Shape()[:2]...)
			}
			return npu.Experts(standIn(in.Stack()), ids)
		case !t.IsConstant(in):
			return g.Input(name, in.DType(), in.Shape()...)
		case in.Op().Name == "Cast" && !in.Inputs()[0].DType().IsFloat():
			return npu.Cast(g.ShapeOnly(name, in.Inputs()[0].DType(), in.Shape()...), in.DType())
		}
		return g.ShapeOnly(name, in.DType(), in.Shape()...)
	}
	return lists.Map(v.Inputs(), standIn)
}

// isExactDot reports whether a node is a product that a matrix unit runs, with no rule that a shorter sum or other operands would change.
func (g *Graph) isExactDot(v *npu.Value) bool {
	if v.Op().Kind != npu.KindDot || g.IsConstant(v) {
		return false
	}
	p := v.Product()
	units, result := g.Machine.MatrixUnits(p.A.Type, p.B.Type)
	return len(units) > 0 && (result == 0 || result == v.DType()) && p == p.Exact() && p.B.Sparsity == 0 && !p.Microscaled() && !g.Pinned([]npu.Source{v.Source()})
}
