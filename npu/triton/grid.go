package triton

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// Kernels often take one program id apart with // and %, into a batch and a head, or into the row and the column of a block
// in an order that suits a GPU's cache. Programs may run in any order, so those parts can be the grid's axes instead,
// and the addresses are affine again. They are found by trying, with every such scalar worked out for every program.

// Past these, divisions are left to run time.
const (
	maxTabulated = 1 << 20 // programs
	maxAxes      = 5
	maxChoices   = 16
	maxWork      = 1 << 28 // entries of tables that the search may read
)

// axis is a scalar that takes each value from 0 up to its size.
type axis struct {
	name   string
	size   int
	values []npu.Word // by program
}

type tables struct {
	values map[*node][]npu.Word
	// order has the tabulated nodes, and used those that something else reads.
	order, used []*node
	size, work  int
	best        fitting
}

// fitting gives each scalar that is affine in some axes its step along each, and then its value at their origin.
type fitting struct {
	axes []axis
	fits map[*node][]int
	// divided counts the scalars in use that need a division at run time.
	divided int
}

func divides(n *node) bool {
	return n.kind == each && slices.Contains([]string{"Div", "FMod", "BitwiseAnd"}, n.operator)
}

// regrid gives the grid the axes that leave the fewest divisions to run time.
func (g *graph) regrid(known forms) {
	t := g.tabulate()
	if t == nil {
		return
	}
	for choices, count := t.choices(), 1; count <= maxAxes; count++ { // a mask can cut short only the last block of one axis
		t.search(nil, choices, 1, count)
	}
	axes, fits := t.best.axes, t.best.fits
	if axes == nil {
		return
	}
	// The axis that changed first from one program to the next is the innermost.
	changes := func(a axis) int { return slices.IndexFunc(a.values, func(w npu.Word) bool { return w != a.values[0] }) }
	order := lists.Indices(axes)
	slices.SortStableFunc(order, func(a, b int) int { return changes(axes[b]) - changes(axes[a]) })
	g.programs = nil
	variables := make([]*node, len(axes))
	for _, i := range order {
		variables[i] = g.program(axes[i].size)
		variables[i].loop.name = axes[i].name
	}
	for n, steps := range fits {
		f := constant(steps[len(axes)])
		for i, variable := range variables {
			f = f.plus(just(variable), steps[i])
		}
		known[n] = f
	}
}

// program adds an inner axis to the grid, and returns its id.
func (g *graph) program(size int) *node {
	if size == 1 {
		return g.number(npu.I32, 0)
	}
	l := &loop{site: g.site, most: size - 1, stride: 1}
	l.order, l.name = len(g.programs)-maxAxes, ""
	l.variable = g.add(node{kind: iteration, loop: l, dtype: npu.I32, shape: scalar})
	l.variable.interval = interval{0, float64(l.most)}
	g.programs = append(g.programs, l)
	return l.variable
}

// tabulate returns nil if no program id is divided.
func (g *graph) tabulate() *tables {
	t := &tables{values: map[*node][]npu.Word{}, size: 1}
	follows, needed := map[*node]bool{}, map[*node]bool{}
	for _, n := range g.nodes {
		isUnknown := func(arg *node) bool { return arg.kind != number && !follows[arg] }
		follows[n] = n.kind == iteration && n.loop.to == nil || n.kind == each && n.shape == scalar && !n.dtype.IsFloat() && !slices.ContainsFunc(n.args, isUnknown)
	}
	var need func(n *node, isUsed bool)
	need = func(n *node, isUsed bool) {
		if follows[n] && isUsed {
			t.used = append(t.used, n)
		}
		if !needed[n] {
			needed[n] = true
			for _, arg := range n.args {
				need(arg, !follows[n])
			}
		}
	}
	for _, n := range g.nodes {
		if n.kind == store || n.kind == repeat {
			need(n, false)
		}
	}
	t.order = slices.DeleteFunc(slices.Clone(g.nodes), func(n *node) bool { return !follows[n] || !needed[n] && n.kind != iteration })
	for _, l := range g.programs {
		t.size = min(t.size*(l.most+1), maxTabulated+1)
	}
	if t.size > maxTabulated || t.size*len(t.order) > 64*maxTabulated || !slices.ContainsFunc(t.order, divides) {
		return nil
	}
	period := 1
	for _, l := range slices.Backward(g.programs) {
		t.values[l.variable] = lists.Map(lists.Range(0, t.size), func(i int) npu.Word { return npu.Word(i / period % (l.most + 1)) })
		period *= l.most + 1
	}
	for _, n := range t.order {
		if n.kind == each {
			t.values[n] = n.evaluate(lists.Map(n.args, t.of))
		}
	}
	return t
}

func (t *tables) of(n *node) []npu.Word {
	if n.kind == number {
		return slices.Repeat([]npu.Word{n.word}, t.size)
	}
	return t.values[n]
}

// choices lists the scalars that could be axes: those of the kernel, and the other half of each division.
func (t *tables) choices() (choices []axis) {
	offer := func(name string, values []npu.Word) {
		size := int(slices.Max(values)) + 1
		isKnown := slices.ContainsFunc(choices, func(a axis) bool { return slices.Equal(a.values, values) })
		if size > 1 && t.size%size == 0 && !isKnown && len(choices) < maxChoices {
			choices = append(choices, axis{name, size, values})
		}
	}
	for _, n := range t.order {
		if n.kind == iteration {
			offer(n.loop.name, t.values[n])
		} else if n.dtype != npu.Bool {
			offer(n.name, t.values[n])
		}
	}
	for _, n := range t.order {
		if other := *n; n.applies("Div") || n.applies("FMod") {
			other.operator = map[string]string{"Div": "FMod", "FMod": "Div"}[n.operator]
			offer("", other.evaluate(lists.Map(n.args, t.of)))
		}
	}
	return choices
}

// search adds choices to the axes, up to a count. Of those that tell all programs apart, it keeps the ones that fit best.
func (t *tables) search(axes, choices []axis, points, count int) {
	if points == t.size && len(axes) == count {
		t.work += t.size * len(t.order)
		if f, ok := t.fit(axes); ok && (t.best.axes == nil || f.divided < t.best.divided) {
			t.best = f
		}
	}
	for i, choice := range choices {
		if t.best.axes != nil && t.best.divided == 0 || t.work > maxWork {
			return
		}
		if longer := append(slices.Clip(axes), choice); t.size%(points*choice.size) == 0 && len(axes) < count && t.programsAt(longer) != nil {
			t.search(longer, choices[i+1:], points*choice.size, count)
		}
	}
}

// programsAt gives a program for each point of the axes, with the last one fastest, or nil if some point has none.
func (t *tables) programsAt(axes []axis) []int {
	points := 1
	for _, a := range axes {
		points *= a.size
	}
	t.work += t.size * len(axes)
	programs := slices.Repeat([]int{-1}, points)
	for program := range t.size {
		point := 0
		for _, a := range axes {
			point = point*a.size + int(a.values[program])
		}
		programs[point] = program
	}
	if slices.Contains(programs, -1) {
		return nil
	}
	return programs
}

// fit fails if the kernel uses a scalar that cannot be computed from the axes.
func (t *tables) fit(axes []axis) (f fitting, ok bool) {
	programs, fits, follows, divided := t.programsAt(axes), map[*node][]int{}, map[*node]bool{}, map[*node]bool{}
	for _, n := range t.order {
		values, steps, next := t.values[n], make([]int, len(axes)+1), t.size
		origin := int(values[programs[0]])
		for i, a := range axes {
			next /= a.size
			steps[i] = int(values[programs[next]]) - origin
		}
		isAffine := n.dtype != npu.Bool && max(origin, -origin, slices.Max(steps), -slices.Min(steps)) < largest
		for program := 0; program < t.size && isAffine; program++ {
			sum := origin
			for i, a := range axes {
				sum += steps[i] * int(a.values[program])
			}
			isAffine = sum == int(values[program])
		}
		if steps[len(axes)] = origin; isAffine {
			fits[n] = steps
		}
		isLacking := func(arg *node) bool { return arg.kind != number && !follows[arg] }
		follows[n] = isAffine || n.kind == each && !slices.ContainsFunc(n.args, isLacking)
		divided[n] = !isAffine && (divides(n) && !n.roundsUp() || slices.ContainsFunc(n.args, func(arg *node) bool { return divided[arg] }))
	}
	for _, n := range t.used {
		if divided[n] {
			f.divided++
		}
	}
	f.axes, f.fits = axes, fits
	return f, !slices.ContainsFunc(t.used, func(n *node) bool { return !follows[n] })
}

// roundsUp reports whether a node is tl.cdiv, which counts a loop's blocks and is no part of a program id.
func (n *node) roundsUp() bool {
	return n.applies("Div") && n.args[0].applies("Add") && n.args[1].kind == number && n.args[0].args[1].is(n.args[1].value()-1)
}
