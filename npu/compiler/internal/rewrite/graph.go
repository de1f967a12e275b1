// Package rewrite has the compiler's passes on the graph. They bring a model to primitive
// operators in the device's types, and group those that will share a kernel.
package rewrite

import (
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/machine"
)

// Graph is the IR that these passes edit, and that the tiler reads.
type Graph struct {
	*npu.Graph
	// Reference has the same values, with each operator's result still in its own shape. It becomes Program.Graph.
	Reference *npu.Graph
	Options
	// Unpacked says that no vector unit is to widen 4-bit weights to bytes. See [UnpackWeights].
	Unpacked bool

	// folded says that subgraphs of constants are computed ahead of time, and not on the device.
	folded bool
	// groups is nil until it is asked for, and fusion says by which rules operators are fused.
	groups []*Group
	fusion fusion

	// users is a cache, by each node's index.
	users [][]*npu.Value
}

// Options are what the passes must know beside the graph.
type Options struct {
	Machine *machine.Machine
	// KeepsF32 is nil, or selects the operators that must stay in float32.
	KeepsF32 func(npu.Source) bool
	// WillFuseEpilogues says that [FuseEpilogues] is to come.
	WillFuseEpilogues bool
	// KeyBlock returns how many keys at a time the one attention in a graph should take, or 0 if no kernel for it
	// fits, and about how many cycles it will take. The sources are the model's operators that the attention comes from.
	KeyBlock func(attention *Graph, sources []npu.Source) (block int, cycles int64, err error)
	// Cycles returns about how long a small graph would take, as a part of a run that uses so many bytes of global memory.
	Cycles func(trial *Graph, footprint int64) (int64, error)
	// Pinned reports whether a user has fixed the mapping of any of the operators.
	Pinned func([]npu.Source) bool
}

// Replace puts the result of a rewrite in the graph's place, or else returns the rewrite's error.
func (g *Graph) Replace(rewritten *npu.Graph, err error) error {
	if err == nil {
		*g = Graph{Graph: rewritten, Reference: rewritten, Options: g.Options, folded: g.folded}
	}
	return err
}

// IsConstant reports whether a node's value is known before the program runs.
func (g *Graph) IsConstant(v *npu.Value) bool {
	if !g.folded {
		return v.Op().Kind == npu.KindConst
	}
	return v.IsConstant()
}

// Users returns the distinct nodes that read a node. A graph output counts as a nil one.
func (g *Graph) Users(v *npu.Value) []*npu.Value {
	if v.Graph() != g.Graph {
		return nil
	}
	if g.users == nil {
		g.findUsers()
	}
	return slices.Clip(g.users[v.Index()])
}

func (g *Graph) findUsers() {
	nodes := g.Nodes()
	first := make([]*npu.Value, len(nodes)) // Most nodes have one user, and so need no list of their own.
	g.users = make([][]*npu.Value, len(nodes))
	add := func(v, user *npu.Value) {
		switch at, known := v.Index(), g.users[v.Index()]; {
		case known == nil:
			first[at], g.users[at] = user, first[at:at+1:at+1]
		case user == nil || known[len(known)-1] != user:
			g.users[at] = append(known, user)
		}
	}
	for _, user := range nodes {
		for _, in := range user.Inputs() {
			add(in, user)
		}
	}
	for _, o := range g.Outputs() {
		add(o.Value, nil)
	}
}

// IsOutput reports whether a node is an output of the graph.
func (g *Graph) IsOutput(v *npu.Value) bool { return slices.Contains(g.Users(v), nil) }

// Key is equal for small graphs that differ at most in their names.
func (g *Graph) Key() string {
	var key []byte
	for _, v := range g.Nodes() {
		key = lists.AppendKey(v.AppendKey(key), lists.Map(v.Inputs(), (*npu.Value).Index)...)
		if data := v.Data(); data != nil {
			key = append(key, data.Bytes()...)
		}
	}
	return string(key)
}

// String prints the graph, with a comment on each node that is folded or fused.
func (g *Graph) String() string {
	fused, rows := map[*npu.Value]bool{}, map[*npu.Value]*npu.Value{}
	var groups []*Group
	if g.fusion != (fusion{}) {
		groups = g.Groups()
	}
	for _, group := range groups {
		for _, part := range append([]*Group{group}, group.Parts...) {
			for _, v := range part.Fused {
				fused[v] = true
			}
			if part.Root != group.Root {
				rows[part.Root] = group.Root
			}
		}
	}
	lines := strings.Split(g.Graph.String(), "\n")
	for i, v := range g.Nodes() {
		if g.IsConstant(v) && v.Op().Kind != npu.KindConst {
			lines[1+i] += "  # folded"
		} else if fused[v] {
			lines[1+i] += "  # fused into " + strconv.Quote(g.Users(v)[0].Name())
		} else if rows[v] != nil {
			lines[1+i] += "  # on the rows of " + strconv.Quote(rows[v].Name())
		}
	}
	return strings.Join(lines, "\n")
}
