package quant

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/ref"
)

// maxHeldBytes bounds what a walk keeps between layers. Past it, the next
// layer starts again from the last values that were kept.
const maxHeldBytes = 2 << 30

// walk takes all the calibration samples through a float graph together, a
// layer at a time. Each node runs once, and only one layer's statistics need exist at once.
type walk struct {
	ctx     context.Context
	samples int
	held    map[*npu.Value][]*npu.Tensor // by sample
	// readers counts, for each value, the nodes still to be run and the layers still to be seen that need it.
	readers map[*npu.Value]int
	from    map[*npu.Value]origin
}

func newWalk(ctx context.Context, g *npu.Graph, layers []layer, samples []npu.Feed) *walk {
	w := &walk{ctx, len(samples), map[*npu.Value][]*npu.Tensor{}, map[*npu.Value]int{}, origins(g)}
	var activations []*npu.Value
	for _, l := range products(layers) {
		activations = append(activations, l.activation.Value)
		w.readers[l.activation.Value]++
	}
	for v := range neededBy(g, activations) {
		for _, in := range v.Inputs() {
			w.readers[in]++
		}
	}
	for _, in := range g.Inputs() {
		w.held[in] = lists.Map(samples, func(feed npu.Feed) *npu.Tensor { return feed[in.Name()] })
	}
	return w
}

// products leaves out the lookups.
func products(layers []layer) []layer {
	return slices.DeleteFunc(slices.Clone(layers), func(l layer) bool { return l.weights.role == ofLookup })
}

// stage is the part of the graph between what is held and some value.
type stage struct {
	*npu.Graph
	copies map[*npu.Value]*npu.Value
	inputs []*npu.Value // of the walk's graph, by the number that names them
	run    []*npu.Value // the nodes that depend on an input
}

func (w *walk) copyInto(s *stage, v *npu.Value) *npu.Value {
	switch {
	case s.copies[v] != nil:
	case w.held[v] != nil:
		s.copies[v] = s.Input("\x00"+strconv.Itoa(len(s.inputs)), v.DType(), v.Shape()...)
		s.inputs = append(s.inputs, v)
	case v.Data() != nil:
		s.copies[v] = s.Const(v.Name(), v.Data())
	case v.Op().Kind == npu.KindConst:
		s.copies[v] = s.ShapeOnly(v.Name(), v.DType(), v.Shape()...)
	default:
		in := lists.Map(v.Inputs(), func(x *npu.Value) *npu.Value { return w.copyInto(s, x) })
		s.copies[v] = s.Within(v.Source(), func() *npu.Value { return s.Apply(v.Op().Name, v.Attrs(), in...) })
		if w.from[v].varies {
			s.run = append(s.run, v)
		}
	}
	return s.copies[v]
}

// observe gives visit, for each sample, the values that probe makes of x, in float32.
func (w *walk) observe(x *npu.Value, probe func(x *npu.Value) []*npu.Value, visit func([]*npu.Tensor) error) error {
	s := &stage{Graph: npu.NewGraph(x.Graph().Name()), copies: map[*npu.Value]*npu.Value{}}
	probes := probe(npu.Cast(w.copyInto(s, x), npu.F32))
	for i, p := range probes {
		s.Output("probe "+strconv.Itoa(i), p)
	}
	readers, kept := w.after(s)
	for i, v := range kept {
		s.Output(strconv.Itoa(i), s.copies[v])
	}
	held, seen := map[*npu.Value][]*npu.Tensor{}, make([]*npu.Tensor, len(probes))
	for sample := range w.samples {
		feed := npu.Feed{}
		for _, in := range s.inputs {
			feed[s.copies[in].Name()] = w.held[in][sample]
		}
		outputs, err := ref.Run(s.Graph, feed, ref.WithContext(w.ctx))
		if err != nil {
			return err
		}
		for i, v := range kept {
			held[v] = append(held[v], outputs[strconv.Itoa(i)])
		}
		for i := range seen {
			seen[i] = outputs["probe "+strconv.Itoa(i)]
		}
		if err := visit(seen); err != nil {
			return err
		}
	}
	maps.Copy(w.held, held)
	w.readers = readers
	maps.DeleteFunc(w.held, func(v *npu.Value, _ []*npu.Tensor) bool { return w.readers[v] == 0 })
	return nil
}

// after returns the readers that are left once a stage has run, and its values
// that they need. If those are too large, the stage will count as not run.
func (w *walk) after(s *stage) (readers map[*npu.Value]int, kept []*npu.Value) {
	readers = maps.Clone(w.readers)
	for _, v := range s.run {
		for _, in := range v.Inputs() {
			readers[in]--
		}
	}
	size := 0
	for _, v := range s.run {
		if readers[v] > 0 {
			kept, size = append(kept, v), size+v.DType().Bytes(v.Shape().Len())
		}
	}
	if size > maxHeldBytes/w.samples {
		return w.readers, nil
	}
	return readers, kept
}

// leave says that the layers' activations will not be observed again.
func (w *walk) leave(layers []layer) {
	for _, l := range layers {
		w.readers[l.activation.Value]--
	}
}
