package lower

import (
	"slices"

	"golang.org/x/tools/go/ssa"
)

// sharePhiVariables groups the phis that flow into one another and are never
// needed at once. A group gets one variable, so that no copy passes between
// them. The result gives each phi the first of its group.
func (p *plan) sharePhiVariables(fn *ssa.Function) map[*ssa.Phi]*ssa.Phi {
	var all []*ssa.Phi
	for _, b := range fn.Blocks {
		all = append(all, phis(b)...)
	}
	leader, members := map[*ssa.Phi]*ssa.Phi{}, map[*ssa.Phi][]*ssa.Phi{}
	live := map[*ssa.Phi]map[*ssa.BasicBlock]bool{}
	for _, phi := range all {
		leader[phi], members[phi] = phi, []*ssa.Phi{phi}
		live[phi] = map[*ssa.BasicBlock]bool{phi.Block(): true}
		p.markUses(phi, live[phi])
	}
	clash := func(a, b *ssa.Phi) bool {
		return slices.ContainsFunc(members[a], func(x *ssa.Phi) bool {
			return slices.ContainsFunc(members[b], func(y *ssa.Phi) bool { return live[x][y.Block()] || live[y][x.Block()] })
		})
	}
	for _, phi := range all {
		for _, edge := range phi.Edges {
			source, ok := edge.(*ssa.Phi)
			if a, b := leader[phi], leader[source]; ok && a != b && !clash(a, b) {
				for _, moved := range members[b] {
					leader[moved] = a
				}
				members[a] = append(members[a], members[b]...)
			}
		}
	}
	return leader
}

// markUses marks the blocks at whose start v is still needed. The block that
// defines it is marked already, and ends the search.
func (p *plan) markUses(v ssa.Value, live map[*ssa.BasicBlock]bool) {
	for _, use := range *v.Referrers() {
		if phi, ok := use.(*ssa.Phi); ok {
			for i, edge := range phi.Edges {
				if edge == v {
					markLive(phi.Block().Preds[i], live)
				}
			}
			continue
		}
		markLive(use.Block(), live)
		if user, ok := use.(ssa.Value); ok && (p.elided[user] || p.inlined[user]) {
			p.markUses(user, live) // its text has v's variable in it
		}
	}
}

func markLive(b *ssa.BasicBlock, live map[*ssa.BasicBlock]bool) {
	if live[b] {
		return
	}
	live[b] = true
	for _, before := range b.Preds {
		markLive(before, live)
	}
}
