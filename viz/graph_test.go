package viz

import (
	"math/rand/v2"
	"slices"
	"testing"

	"npulab/npu"
)

func TestGraphCountsSharedWeightsOnce(t *testing.T) {
	g := npu.NewGraph("net")
	x, w := g.Input("x", npu.F32, 2, 50), npu.Transpose(g.ShapeOnly("w", npu.F32, 50, 50), 1, 0)
	g.Output("y", npu.Add(x, npu.MatMul(npu.MatMul(x, w), w)))
	wantTexts(t, Graph(g), "5 nodes, with 10 kB of weights", "MatMul", "f32[2x50]")
	var tracks []int
	for _, n := range newDiagram(g).nodes {
		tracks = append(tracks, n.track)
	}
	if !slices.Equal(tracks, []int{0, 1, 1, 0, 0}) {
		t.Errorf("the tracks are %v", tracks)
	}
	wantRefusal(t, Graph(nil), "the graph is nil")
	wantRefusal(t, Graph(npu.NewGraph("empty")), "output")
}

func TestNoEdgeRunsThroughANode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size := 1; size < 200; size += 20 {
		g := npu.NewGraph("net")
		values := []*npu.Value{g.Input("a", npu.F32, 4), g.Input("b", npu.F32, 4)}
		for range size {
			values = append(values, npu.Add(values[random.IntN(len(values))], values[random.IntN(len(values))]))
		}
		g.Output("y", values[len(values)-1])
		nodes := newDiagram(g).nodes
		for i, n := range nodes {
			for _, in := range n.inputs {
				if slices.ContainsFunc(nodes[in+1:i], func(between node) bool { return between.track == nodes[in].track }) {
					t.Fatalf("of %d nodes, the edge from %d to %d runs through another", size, in, i)
				}
			}
		}
		if size > mostNodes {
			wantTexts(t, Graph(g), "the first 120 are drawn")
		}
	}
}
