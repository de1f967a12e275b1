package tl

import (
	"cmp"
	"slices"
)

// accumulate turns a carried sum of products into one product over its loop.
// If the sum does not start from zeros, its start is added after the loop, since few devices can copy into a matrix unit's sums.
func (l *lowering) accumulate() {
	for _, sum := range slices.Clone(l.nodes) {
		if sum.kind != carried || len(l.users[sum]) != 1 || sum.loop.mayBeEmpty {
			continue
		}
		start, next := sum.args[0], sum.args[1]
		if next != l.users[sum][0] || next.operator != "Add" || next.within != sum.loop {
			continue
		}
		product := next.args[1-slices.Index(next.args, sum)]
		if product.kind != dot || product.over != nil || product.shape != sum.shape || product.within != sum.loop || len(l.users[product]) != 1 {
			continue
		}
		inLoop := func(user *node) bool {
			return user != sum && sum.loop.encloses(cmp.Or(user.loop, user.within))
		}
		switch {
		case start.kind == number && start.value == 0:
			name := cmp.Or(next.name, start.name, product.name)
			chosen := cmp.Or(next.pins, product.pins)
			*next = *product
			next.over, next.pins, next.name = []int{sum.loop.depth}, chosen, name
		case !slices.ContainsFunc(l.users[next], inLoop):
			product.over, next.args, next.within = []int{sum.loop.depth}, []*node{start, product}, sum.loop.outer
			l.nodes = slices.DeleteFunc(l.nodes, func(n *node) bool { return n == next })
			end := slices.IndexFunc(l.nodes, func(n *node) bool { return n.kind == leave && n.loop == sum.loop })
			l.nodes = slices.Insert(l.nodes, end+1, next)
		}
	}
}
