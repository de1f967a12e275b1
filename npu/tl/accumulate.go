package tl

import (
	"cmp"
	"slices"
)

// accumulate turns a carried sum of products into one product over its loop.
// If the sum does not start from zeros, its start is added after the loop, since few devices can copy into a matrix unit's sums.
func (l *lowering) accumulate() {
	for _, sum := range slices.Clone(l.nodes) {
		if sum.kind != carried {
			continue
		}
		inLoop := func(user *node) bool {
			return user != sum && sum.loop.encloses(cmp.Or(user.loop, user.within))
		}
		users := slices.DeleteFunc(slices.Clone(l.users[sum]), func(user *node) bool { return !inLoop(user) })
		start, next := sum.args[0], sum.args[1]
		if len(users) != 1 || next != users[0] || next.operator != "Add" || next.within != sum.loop {
			continue
		}
		product := next.args[1-slices.Index(next.args, sum)]
		if product.kind != dot || product.over != nil || product.shape != sum.shape || product.within != sum.loop || len(l.users[product]) != 1 {
			continue
		}
		switch {
		case start.kind == number && start.value == 0:
			name := cmp.Or(next.name, start.name, product.name)
			chosen := cmp.Or(next.pins, product.pins)
			variable := cmp.Or(next.variable, start.variable)
			*next = *product
			next.over, next.pins, next.name, next.variable = []int{sum.loop.depth}, chosen, name, variable
			l.keepStart(sum)
		case !slices.ContainsFunc(l.users[next], inLoop):
			product.over, next.args, next.within = []int{sum.loop.depth}, []*node{start, product}, sum.loop.outer
			l.nodes = slices.DeleteFunc(l.nodes, func(n *node) bool { return n == next })
			end := slices.IndexFunc(l.nodes, func(n *node) bool { return n.kind == leave && n.loop == sum.loop })
			if l.nodes = slices.Insert(l.nodes, end+1, next); sum.loop.mayBeEmpty {
				// What follows the loop reads sum, which is now the total.
				zero := &node{kind: number, dtype: sum.dtype, shape: sum.shape, line: sum.line}
				products := &node{kind: carried, loop: sum.loop, args: []*node{zero, product}, dtype: sum.dtype, shape: sum.shape, line: sum.line}
				l.nodes[slices.Index(l.nodes, sum)], l.nodes[end+1], next.args[1] = products, sum, products
				*sum = *next
				l.keepStart(products)
			}
		}
	}
}

// keepStart sums products in the tile of their zeros, which a loop with no iterations then leaves as it is.
func (l *lowering) keepStart(sum *node) {
	if product := sum.args[1]; sum.loop.mayBeEmpty {
		sum.args[0] = new(*sum.args[0])
		sum.args[0].pins = cmp.Or(product.pins, sum.args[0].pins)
		l.tiles[product] = l.ref(sum).ID
	}
}
