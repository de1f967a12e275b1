package compiler

import (
	"strconv"
	"strings"

	"npulab/npu"
	"npulab/npu/precision"
)

// decisions is what passes leave for later ones, beside the IR.
type decisions struct {
	pins []pin
	// exhaustive times every tiling, for tests of the search.
	exhaustive bool

	// folds says that constant subgraphs do not run on the device.
	folds  bool
	fusion *fusion
	// scalars has the constants of one element that have been evaluated.
	scalars map[*npu.Value]*npu.Tensor
	// plans has the plan of each call that the tiler made, and weights the value of each of its constant tensors.
	plans   []*plan
	weights map[int]*npu.Value
}

// foldConstants only decides. The values are computed when the program first runs or is saved, which timing never does.
func foldConstants(c *compilation) error {
	c.folds = true
	return nil
}

// folded returns the nodes that never run on the device.
func (c *compilation) folded(g *npu.Graph) map[*npu.Value]bool {
	constant := precision.Constants(g)
	if !c.folds {
		for v := range constant {
			constant[v] = v.Op().Kind == npu.KindConst
		}
	}
	return constant
}

// annotated prints a graph, with a comment on each node that is folded or fused.
func (c *compilation) annotated(g *npu.Graph) string {
	lines, folded := strings.Split(g.String(), "\n"), c.folded(g)
	for i, v := range g.Nodes() {
		switch f := c.fusion; {
		case folded[v] && v.Op().Kind != npu.KindConst:
			lines[1+i] += "  # folded"
		case f != nil && f.inlined[v]:
			lines[1+i] += "  # fused into " + strconv.Quote(f.users[v][0].Name())
		}
	}
	return strings.Join(lines, "\n")
}
