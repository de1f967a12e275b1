package quant

import (
	"maps"
	"slices"

	"npulab/npu"
)

// basis says which channels of a value's last axis are rotated: count of them
// from first on, in blocks of size. The zero basis is the model's own.
type basis struct {
	first, count, size int
	centred            bool // their mean is taken out first, as every reader's LayerNorm would
}

// bases are the values of a graph that can be rotated with no change to its results.
type bases struct {
	of map[*npu.Value]basis
	// entries start the residual stream, and have no weights to take the rotation, so it runs.
	entries map[*npu.Value]bool
	// valueLayers make the values of attention.
	valueLayers []layer

	g       *npu.Graph
	from    map[*npu.Value]origin
	readers map[*npu.Value][]*npu.Value
	layers  map[*npu.Value]layer // those that multiply activations by a matrix, or by experts
	// routed says that there are experts, so tokens may be moved and weighed on their way to a layer and back.
	routed bool
}

func findBases(g *npu.Graph, values bool) *bases {
	b := &bases{of: map[*npu.Value]basis{}, g: g, from: origins(g), readers: readersOf(g), layers: map[*npu.Value]layer{}}
	all := slices.DeleteFunc(survey(g), func(l layer) bool {
		return l.weights.role != rightOfMatMul || len(l.weights.Shape()) != 2 && l.ids == nil
	})
	for _, l := range all {
		b.layers[l.node], b.routed = l, b.routed || l.ids != nil
	}
	if len(all) > 0 {
		b.findStream(beforeCasts(all[len(all)-1].activation.Value))
	}
	for _, l := range all {
		if values && b.of[l.activation.Value] == (basis{}) {
			b.findValues(l)
		}
	}
	return b
}

func lastSize(v *npu.Value) int {
	if shape := v.Shape(); len(shape) > 0 {
		return shape[len(shape)-1]
	}
	return 1
}

func (b *bases) isLookup(v *npu.Value) bool {
	in := v.Inputs()
	return v.Op().Name == "Gather" && !b.from[in[0]].varies && len(in[0].Shape()) == 2 && v.Attrs().Int("axis") == 0
}

// carriers returns the operands whose last axis reaches that of v linearly, with every channel treated alike. It is nil if there are none.
func (b *bases) carriers(v *npu.Value) []*npu.Value {
	in, last := v.Inputs(), len(v.Shape())-1
	switch op := v.Op().Name; {
	case op == "Cast" && in[0].DType().IsFloat() && v.DType().IsFloat(),
		op == "Reshape" && lastSize(in[0]) == lastSize(v),
		op == "Slice" && v.Attrs().Int("axis") != last && lastSize(in[0]) == lastSize(v),
		op == "Transpose" && v.Attrs().Ints("perm")[last] == last,
		op == "Mul" && lastSize(in[1]) == 1 && b.from[in[0]].varies:
		return in[:1]
	case b.routed && b.from[v].varies && len(in) > 0 && b.from[in[0]].varies && lastSize(in[0]) == lastSize(v) && (op == "Broadcast" ||
		op == "Gather" && v.Attrs().Int("axis") < len(in[0].Shape())-1 || op == "ReduceSum" && !slices.Contains(v.Attrs().Ints("axes"), last)):
		return in[:1]
	case op == "Add" && lastSize(in[0]) == lastSize(in[1]):
		return slices.DeleteFunc(in, func(x *npu.Value) bool { return !b.from[x.Stack()].varies })
	}
	return nil
}

// findStream rotates the sums that lead to the last norm, if norms alone read them, and layers alone read those.
func (b *bases) findStream(last *npu.Value) {
	kind, width := last.Op().Name, lastSize(last)
	if kind != "RMSNorm" && kind != "LayerNorm" || width%minRotation != 0 {
		return
	}
	stream, entries := map[*npu.Value]bool{}, map[*npu.Value]bool{}
	for open := last.Inputs()[:1]; len(open) > 0; open = open[1:] {
		v := open[0]
		if stream[v] {
			continue
		}
		stream[v] = true
		switch carriers := b.carriers(v); {
		case carriers != nil:
			open = append(open, carriers...)
		case v.Op().Name == "DecodeBlocks":
			entries[v] = true
		case b.layers[v].node == nil && !b.isLookup(v):
			return
		}
	}
	found := map[*npu.Value]basis{}
	for v := range stream {
		found[v] = basis{0, width, width, kind == "LayerNorm"}
		for _, reader := range b.readers[v] {
			if !stream[reader] && !b.addNorm(reader, v, kind, found) || stream[reader] && !slices.Contains(b.carriers(reader), v) {
				return
			}
		}
	}
	b.of, b.entries = found, entries
}

// addNorm follows v, a reader of x in the stream, through casts, one norm of the given kind and more casts, to the layers that must end every path.
func (b *bases) addNorm(v, x *npu.Value, kind string, found map[*npu.Value]basis) bool {
	if v == nil {
		return false
	}
	isAffine := func(x *npu.Value) bool { return !b.from[x].varies && slices.Equal(x.Shape(), npu.Shape{lastSize(v)}) }
	switch op := v.Op().Name; {
	case b.layers[v].node != nil:
		return kind == ""
	case op == kind && !slices.ContainsFunc(v.Inputs()[1:], func(x *npu.Value) bool { return !isAffine(x) }):
		kind = ""
	case b.routed && kind == "" && op != "Add" && slices.Equal(b.carriers(v), []*npu.Value{x}) && b.normBefore(x).Op().Name == "RMSNorm":
	case op != "Cast" || !v.DType().IsFloat():
		return false
	}
	found[v] = basis{0, lastSize(v), lastSize(v), false}
	return !slices.ContainsFunc(b.readers[v], func(reader *npu.Value) bool { return !b.addNorm(reader, v, kind, found) })
}

// normBefore goes back from a value on such a path to its norm.
func (b *bases) normBefore(v *npu.Value) *npu.Value {
	for v = beforeCasts(v); b.routed && v.Op().Name != "Add" && b.carriers(v) != nil; {
		v = beforeCasts(v.Inputs()[0])
	}
	return v
}

// findValues rotates each head's values, if l projects what attention has mixed of them.
func (b *bases) findValues(l layer) {
	mixed := l.activation.Value
	if mixed.Op().Name != "Reshape" {
		return
	}
	size := lastSize(mixed.Inputs()[0])
	t := valuePath{bases: b, size: size, found: map[*npu.Value]basis{}}
	if size%minRotation == 0 && t.follow(mixed, 0, lastSize(mixed)) && t.attends && t.isClosed(l) {
		maps.Copy(b.of, t.found)
		b.valueLayers = append(b.valueLayers, t.layersFound...)
	}
}

// valuePath is the values of one attention, from their projection to their mixture.
type valuePath struct {
	*bases
	size        int // of a head
	found       map[*npu.Value]basis
	attends     bool
	layersFound []layer
}

// follow takes count channels of v from first on back to where they are made.
func (t *valuePath) follow(v *npu.Value, first, count int) bool {
	own := basis{first: first, count: count, size: t.size}
	if seen, ok := t.found[v]; ok || count%t.size != 0 || t.of[v] != (basis{}) {
		return seen == own
	}
	t.found[v] = own
	in, isWhole := v.Inputs(), count == lastSize(v)
	switch op, carriers := v.Op().Name, t.carriers(v); {
	case t.layers[v].node != nil:
		t.layersFound = append(t.layersFound, t.layers[v])
		return true
	case v.Op().Kind == npu.KindInput:
		return t.g.PortRole(v.Name()) == npu.KVCache
	case carriers != nil:
		return !slices.ContainsFunc(carriers, func(x *npu.Value) bool { return !t.follow(x, first, count) })
	case !isWhole:
	case op == "Slice" && v.Attrs().Int("step") == 1: // of a projection that makes the queries and the keys too
		return t.follow(in[0], v.Attrs().Int("start"), count)
	case op == "Reshape", op == "Cast", op == "Quantize" && lastSize(in[1]) == 1: // the last two round to the cache's integers
		return t.follow(in[0], 0, lastSize(in[0]))
	case (op == "Dot" || op == "MatMul") && len(in) == 2 && t.from[in[1]].varies:
		t.attends = true
		return t.follow(in[1], 0, count)
	}
	return false
}

// isClosed reports whether the rotated channels reach only the projection l, the KV cache and that cache's scales.
func (t *valuePath) isClosed(l layer) bool {
	isRounding := func(v *npu.Value) bool { return t.found[v] != basis{} && v.Op().Name == "Quantize" }
	for v, own := range t.found {
		for _, reader := range t.readers[v] {
			_, isOnPath := t.found[reader]
			switch {
			case reader == nil:
				if slices.ContainsFunc(t.g.Outputs(), func(o npu.Output) bool { return o.Value == v && t.g.PortRole(o.Name) != npu.KVCache }) {
					return false
				}
			case isOnPath, reader == l.node, reader.Op().Name == "ReduceAbsMax" && slices.ContainsFunc(t.readers[v], isRounding):
			case reader.Op().Name != "Slice" || lastSize(reader) == lastSize(v) || reader.Attrs().Int("step") != 1:
				return false
			default:
				if start := reader.Attrs().Int("start"); start < own.first+own.count && start+lastSize(reader) > own.first {
					return false
				}
			}
		}
	}
	return true
}
