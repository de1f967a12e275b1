package parallel

import (
	"context"
	"fmt"
	"slices"

	"npulab/npu"
)

// Chip is one chip's part of a step.
type Chip struct {
	Number, Stage int
	// Graph has collectives, so it runs only beside the other chips' graphs.
	Graph *npu.Graph
	// Inputs and Outputs are parts of the step's. Any other input is the output of the same name that an earlier stage sends.
	Inputs, Outputs map[string]Part
}

// Builder makes the chips' graphs of a model's steps, which share their parts of the weights. Goroutines may share it.
type Builder struct {
	// ShapesOnly leaves the values out of the large weights that are divided, so that none is read.
	ShapesOnly bool
	// Carried, if set, gives the type in which a stage sends values of a type: that in which the device holds them.
	Carried func(npu.DType) npu.DType

	weights weightParts
}

// Alike is a place in each stage, and how many have parts of its sizes, or smaller ones at an axis's end.
type Alike struct{ Place, Count int }

// Places returns one of each set of places that work alike. The first holds the most elements of the weights and the inputs.
func (p *Plan) Places() []Alike {
	if !p.first.uneven {
		return []Alike{{0, p.Width()}}
	}
	var places []Alike
	var sizes [][]int
	stored := make([]int, p.Tensor)
	for place := range p.Tensor {
		var own []int
		own, stored[place] = p.traceOf(place).sizes()
		if i := slices.IndexFunc(sizes, func(other []int) bool { return slices.Equal(other, own) }); i >= 0 {
			places[i].Count += p.Expert
		} else {
			places, sizes = append(places, Alike{place, p.Expert}), append(sizes, own)
		}
	}
	slices.SortStableFunc(places, func(a, b Alike) int { return stored[b.Place] - stored[a.Place] })
	return places
}

func (p *Plan) traceOf(place int) *trace {
	if place == 0 {
		return p.first
	}
	return p.trace(place)
}

// Build returns the chips that have one place in each stage, from 0 to the split's width less 1.
func (b *Builder) Build(ctx context.Context, p *Plan, place int) ([]*Chip, error) {
	w := &writer{Builder: b, trace: p.traceOf(place), ctx: ctx, values: map[*piece]*npu.Value{}, named: map[string]int{}}
	original := p.graph.original
	for stage := range p.Pipeline {
		g := npu.NewGraph(original.Name())
		g.SetQuantization(original.Quantization())
		g.SetMissingWeights(original.MissingWeights())
		w.chips = append(w.chips, &Chip{stage*p.Width() + place, stage, g, map[string]Part{}, map[string]Part{}})
	}
	for _, n := range p.graph.nodes {
		if err := w.node(n); err != nil {
			return nil, err
		}
	}
	for _, o := range p.graph.outputs {
		w.output(o)
	}
	for _, chip := range w.chips {
		if err := chip.Graph.Err(); err != nil {
			return nil, fmt.Errorf("chip %d of %v: %w", chip.Number, p.Split, err)
		}
	}
	return w.chips, nil
}

type writer struct {
	*Builder
	*trace
	ctx    context.Context
	chips  []*Chip // by stage
	values map[*piece]*npu.Value
	named  map[string]int
}

func (w *writer) node(n *node) (err error) {
	for _, p := range w.pieces[n.index] {
		switch chip := w.chips[p.stage]; {
		case w.arrives(n, p):
		case n.Op().Kind == npu.KindInput:
			w.values[p], chip.Inputs[n.Name()] = chip.Graph.Input(n.Name(), n.DType(), p.held.shape()...), Part{n.all, p.held}
			w.passRole(chip, n.Name())
		case p.needs == nil:
			if w.values[p], err = w.weight(w.ctx, chip.Graph, n, p.held); err != nil {
				return err
			}
		default:
			w.values[p] = chip.Graph.Within(n.Source(), func() *npu.Value { return w.exchange(n, p, w.make(n, p)) })
		}
	}
	for i, p := range w.pieces[n.index] {
		if w.arrives(n, p) {
			w.values[p] = w.send(n, p, fmt.Sprintf("%s/%d", n.Name(), i))
		}
	}
	return nil
}

func (w *writer) passRole(chip *Chip, port string) {
	if role := w.graph.original.PortRole(port); role != "" {
		chip.Graph.SetPortRole(port, role)
	}
}

func (w *writer) make(n *node, p *piece) *npu.Value {
	var operands []*npu.Value
	for i, part := range p.needs {
		if part != nil {
			operands = append(operands, w.read(n.operands[i], p.stage, part))
		}
	}
	return n.apply(w.chips[p.stage].Graph, p.cut, operands)
}

// read returns a part of a node's result in a stage's graph. It is nil, which fails the graph, if an exchange has not brought it.
func (w *writer) read(n *node, stage int, part box) *npu.Value {
	for _, p := range w.pieces[n.index] {
		if p.stage == stage && p.held.contains(part) {
			return part.of(w.values[p], p.held)
		}
	}
	return nil
}

// exchange turns what the chip has made into what it holds.
func (w *writer) exchange(n *node, p *piece, made *npu.Value) *npu.Value {
	last := n.lastAxis()
	among := func(op string, x *npu.Value, count, stride int, attrs npu.Attrs) *npu.Value {
		attrs["count"], attrs["stride"] = count, stride
		return w.collective(op, n.Source().Name, p.stage, x, attrs)
	}
	switch w.exchanges[n.index] {
	case gather:
		own, pads := w.own(n, p.held), make([]int, 2*len(n.all))
		x := own.of(made, p.made)
		if pads[len(pads)-1] = w.share(n.width(), 0).len() - own[last].len(); pads[len(pads)-1] > 0 {
			x = npu.Pad(x, 0, pads...)
		}
		return p.held.of(among("AllGather", x, w.Tensor, 1, npu.Attrs{"axis": last}), p.held.with(last, span{0, w.Tensor * w.share(n.width(), 0).len()}))
	case dispatch:
		group := w.place / w.Tensor
		return among("AllToAll", w.own(n, n.all.with(0, span{group, group + 1})).of(made, p.made), w.Expert, w.Tensor, npu.Attrs{"axis": 0, "split": last})
	case combine:
		x := among("AllGather", w.combined(n).of(made, p.made), w.Width(), 1, npu.Attrs{"axis": last})
		return npu.Reshape(npu.Transpose(npu.Reshape(x, -1, w.Expert, w.Tensor, n.width()/w.Width()), 0, 2, 1, 3), n.all.shape()...)
	case extreme:
		return made.Graph().Apply(n.Op().Name, n.attrs, among("AllGather", made, w.Tensor, 1, npu.Attrs{"axis": last}))
	case total, onlySum:
		return among("AllReduce", made, w.Tensor, 1, npu.Attrs{})
	}
	return made
}

var collectiveNames = map[string]string{"AllGather": "all_gather", "AllToAll": "all_to_all", "AllReduce": "all_reduce", "Send": "send"}

func (w *writer) collective(op, after string, stage int, x *npu.Value, attrs npu.Attrs) *npu.Value {
	g := w.chips[stage].Graph
	attrs["first"], attrs["span"] = stage*w.Width(), w.Width()
	name := after + "/" + collectiveNames[op]
	if w.named[name]++; w.named[name] > 1 { // chips match their collectives by name
		name = fmt.Sprint(name, "_", w.named[name])
	}
	return g.Within(npu.Source{Name: name, Type: op}, func() *npu.Value { return g.Apply(op, attrs, x) })
}

// send passes a piece from its node's stage to its own, by a port of the given name.
func (w *writer) send(n *node, p *piece, port string) *npu.Value {
	from, carried := w.stageOf(n), n.DType()
	if w.Carried != nil {
		carried = w.Carried(carried)
	}
	sender, receiver := w.chips[from].Graph, w.chips[p.stage].Graph
	x := sender.Within(n.Source(), func() *npu.Value { return npu.Cast(w.read(n, from, p.held), carried) })
	sender.Output(port, w.collective("Send", n.Source().Name, from, x, npu.Attrs{"count": 1, "stride": (p.stage - from) * w.Width()}))
	return receiver.Within(n.Source(), func() *npu.Value { return npu.Cast(receiver.Input(port, carried, p.held.shape()...), n.DType()) })
}

// output gives the largest piece that the node's own stage has, or the last stage for the logits.
func (w *writer) output(o output) {
	stage := w.Pipeline - 1
	if w.graph.original.PortRole(o.name) == npu.KVCache {
		stage = max(w.stageOf(o.node), 0)
	}
	own := slices.DeleteFunc(slices.Clone(w.pieces[o.index]), func(p *piece) bool { return p.stage != stage })
	if len(own) > 0 {
		p, chip := slices.MaxFunc(own, func(a, b *piece) int { return a.held.len() - b.held.len() }), w.chips[stage]
		chip.Graph.Output(o.name, w.values[p])
		chip.Outputs[o.name] = Part{o.all, p.held}
		w.passRole(chip, o.name)
	}
}
