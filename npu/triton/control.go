package triton

import (
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/internal/mlir"
)

// maxCalls ends a recursion.
const maxCalls = 1000

// exit is the values with which control reaches a block or leaves a region, and when it does.
type exit struct {
	when   *node
	values []value
}

// join adds another way to reach the same place.
func (b *builder) join(known *exit, when *node, values []value) *exit {
	if known == nil {
		return &exit{when, values}
	}
	b.need(len(values) == len(known.values))
	for i, v := range values {
		known.values[i] = b.choose(when, v, known.values[i])
	}
	return &exit{b.or(known.when, when), known.values}
}

// region builds the blocks of a region, which a return in a branch splits, and gives what it yields.
func (b *builder) region(ops []*mlir.Op, params []string, args []value) []value {
	outer, caller := b.active, b.op
	if len(ops) > 0 && strings.HasPrefix(ops[0].Name, "^") {
		params, ops = ops[0].Operands, ops[1:]
	}
	b.bind(params, args)
	exits, passed := map[string]*exit{}, map[string]bool{}
	jump := func(label string, when *node, values []value) {
		if passed[label] {
			b.failf("it jumps backwards; use a for loop")
		}
		if !when.is(0) || label == "" {
			exits[label] = b.join(exits[label], when, values)
		}
	}
	reached := true
	for _, op := range ops {
		switch b.enter(op); {
		case strings.HasPrefix(op.Name, "^"):
			passed[op.Name], reached = true, exits[op.Name] != nil
			if reached {
				b.active = exits[op.Name].when
				b.bind(op.Operands, exits[op.Name].values)
			}
		case !reached:
		case op.Name == "scf.yield" || strings.HasSuffix(op.Name, ".return"):
			jump("", b.active, b.operands(op.Operands))
		case op.Name == "cf.br":
			b.need(len(op.Words) == 1)
			jump(op.Words[0], b.active, b.operands(op.Operands))
		case op.Name == "cf.cond_br":
			in := b.operands(op.Operands)
			b.need(len(op.Words) == 2 && len(in) > 0 && in[0].dtype == npu.Bool)
			first := 1 + len(labelled(ops, op.Words[0]).Operands)
			b.need(first <= len(in))
			jump(op.Words[0], b.and(b.active, in[0].node), in[1:first])
			jump(op.Words[1], b.and(b.active, b.not(in[0].node)), in[first:])
		default:
			b.bind(op.Results, b.results(op))
		}
	}
	b.active = outer
	if b.enter(caller); exits[""] == nil {
		return nil
	}
	return exits[""].values
}

func labelled(ops []*mlir.Op, label string) *mlir.Op {
	if at := slices.IndexFunc(ops, func(op *mlir.Op) bool { return op.Name == label }); at >= 0 {
		return ops[at]
	}
	return &mlir.Op{}
}

func (b *builder) call(op *mlir.Op) []value {
	b.need(len(op.Words) > 0)
	callee, args, outer := b.kernel.functions[op.Words[0]], b.operands(op.Operands), b.values
	b.calls++
	b.need(callee != nil && b.calls < maxCalls)
	b.values = map[string]value{}
	results := b.region(callee.Regions[0], callee.Operands, args)
	b.values = outer
	return results
}

func (b *builder) branch(op *mlir.Op) []value {
	in, outer := b.operands(op.Operands), b.active
	b.need(len(in) == 1 && in[0].dtype == npu.Bool && in[0].shape == scalar && len(op.Regions) <= 2)
	var taken *exit
	for side, when := range []*node{in[0].node, b.not(in[0].node)}[:len(op.Regions)] {
		if !when.is(0) {
			b.active = b.and(outer, when)
			taken = b.join(taken, when, b.region(op.Regions[side], nil, nil))
		}
	}
	if b.active = outer; taken == nil {
		return nil
	}
	return taken.values
}

// forLoop takes "%i = %from to %to step %step iter_args(%arg = %start, ...)".
func (b *builder) forLoop(op *mlir.Op) []value {
	b.need(len(op.Operands) >= 4 && len(op.Operands)%2 == 0 && len(op.Regions) == 1)
	bounds, params, starts := b.operands(op.Operands[1:4]), op.Operands[:1:1], []value(nil)
	for pair := range slices.Chunk(op.Operands[4:], 2) {
		params, starts = append(params, pair[0]), append(starts, b.operands(pair[1:])...)
	}
	from, to, step := bounds[0].node, bounds[1].node, bounds[2].node
	b.need(!from.dtype.IsFloat() && from.dtype == to.dtype && from.dtype == step.dtype && from.shape.union(to.shape) == scalar)
	if step.kind != number || step.value() < 1 {
		b.failf("a loop's step must be positive, and depend only on constants and scalar arguments")
	}
	if from.kind == number && to.kind == number && int64(to.word) <= int64(from.word) {
		return starts
	} else if from.kind == number && to.kind == number && to.word-from.word <= step.word {
		return b.region(op.Regions[0], params, slices.Concat(bounds[:1], starts))
	}
	l := &loop{site: b.site, from: from, to: to, step: int(step.word), next: map[*node]*node{}}
	l.name = variableOf(params[0])
	b.add(node{kind: repeat, loop: l, shape: scalar, args: []*node{from, to}})
	b.within = l
	l.variable = b.add(node{kind: iteration, loop: l, dtype: from.dtype, shape: scalar})
	l.index = b.apply("Add", from.dtype, from, b.apply("Mul", from.dtype, l.variable, step))
	l.index.interval = interval{from.interval.least, max(from.interval.least, to.interval.most-1)}
	if from.dtype == npu.I64 { // only the index as a whole is known if the loop starts at a maximum
		b.halves[l.index] = b.apply("Cast", npu.I32, l.index)
	}
	args := []value{{node: l.index}}
	for i, start := range starts {
		b.name = variableOf(params[1+i])
		l.carried = append(l.carried, b.add(node{kind: carried, loop: l, dtype: start.dtype, shape: start.full(), args: []*node{start.node, nil}}))
		args = append(args, start.with(l.carried[i]))
	}
	nexts := b.region(op.Regions[0], params, args)
	b.need(len(nexts) == len(starts))
	for i, next := range nexts {
		b.need(next.into == starts[i].into && next.dtype == starts[i].dtype && next.full() == starts[i].full())
		l.next[l.carried[i]] = next.node
	}
	for _, c := range l.carried {
		b.carryOn(c)
	}
	b.within = l.within
	return lists.Map(args[1:], func(c value) value {
		return c.with(b.add(node{kind: final, loop: l, dtype: c.dtype, shape: c.shape, args: []*node{c.node}}))
	})
}

// variableOf recovers a Python name from an SSA name, to which the printer adds a number if it is taken.
func variableOf(name string) string {
	name = strings.TrimPrefix(name, "%")
	if base := strings.TrimRight(name, "0123456789"); strings.HasSuffix(base, "_") {
		return base[:len(base)-1]
	}
	return name
}
