package quant

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/quant/internal/solve"
	"npulab/npu/ref"
)

// Fold rotates a transformer's residual stream and each head's values, as QuaRot does (Ashkboos et al., 2024). The
// rotations and the norms' gains go into the weights, so they cost nothing at run time, but a tied head gets weights of its own.
// [SmoothQuant], [AWQ] and [Hadamard] then serve only the other layers.
//
// A KV cache that is an input or an output of the graph given to [Prepare] keeps its meaning, so its values are not rotated.
func Fold() Option { return func(s *settings) { s.fold = true } }

// foldedType marks the weights of a layer whose inputs arrive rotated.
const foldedType = "Folded"

func (l layer) arrivesRotated() bool { return l.weights.Source().Type == foldedType }

// folding rewrites every graph of a model alike, from floats to floats.
//
// Matrices become expressions of the old ones, which are worked out only when they are rounded.
// Biases and positions are worked out at once, or the quantized graph would keep the float weights that they come from.
type folding struct {
	values     bool     // each head's values are rotated
	shapesOnly bool     // nothing is worked out
	settled    sync.Map // tensors, by fingerprint
}

// newFolding decides what is folded in all the graphs of g's model.
func newFolding(g *npu.Graph, shapesOnly bool) *folding {
	ports := slices.Concat(lists.Map(g.Inputs(), (*npu.Value).Name), lists.Map(g.Outputs(), func(o npu.Output) string { return o.Name }))
	return &folding{values: !slices.ContainsFunc(ports, func(name string) bool { return g.PortRole(name) == npu.KVCache }), shapesOnly: shapesOnly}
}

// apply returns g with the rotations in its weights. A nil folding changes nothing.
func (f *folding) apply(ctx context.Context, g *npu.Graph) (*npu.Graph, error) {
	if f == nil {
		return g, nil
	}
	r := &folder{
		folding: f, ctx: ctx, bases: findBases(g, f.values),
		norms: map[*npu.Value][]*npu.Value{}, shifts: map[*npu.Value]*npu.Value{}, factors: map[int]*npu.Value{},
	}
	if len(r.of) == 0 {
		return g, nil
	}
	folded, err := g.Rewrite(r.rule)
	if r.err != nil {
		return nil, r.err
	}
	return folded, err
}

// folder makes one folded graph.
type folder struct {
	*folding
	*bases
	ctx     context.Context
	err     error
	norms   map[*npu.Value][]*npu.Value // the gain and the bias that each old norm had, in the new graph
	shifts  map[*npu.Value]*npu.Value   // what such a bias adds to a layer's, by the old Add of that
	factors map[int]*npu.Value
}

func (r *folder) rule(old *npu.Value, in []*npu.Value) *npu.Value {
	own, isRotated := r.of[old]
	l, isLayer := r.layers[old]
	switch op := old.Op().Name; {
	case isLayer && (isRotated || r.of[l.activation.Value] != basis{}):
		return r.layer(l, in)
	case !isRotated && r.shifts[old] == nil:
		return nil
	case op == "RMSNorm" || op == "LayerNorm": // the stream's mean is zero now
		r.norms[old] = in[1:]
		return npu.RMSNorm(in[0], nil, old.Attrs().Float("epsilon"))
	case op == "Add":
		for i, x := range old.Inputs() {
			if r.from[x.Stack()].varies {
				continue
			}
			addend := npu.Cast(in[i].Stack(), npu.F32)
			if shift := r.shifts[old]; shift != nil {
				addend = npu.Add(addend, shift)
			}
			return npu.Add(in[1-i], pickedAlike(in[i], r.settle(old.Source().Name+"/bias", npu.Cast(r.turnLast(addend, own), x.DType()))))
		}
	case r.isLookup(old):
		dtype := old.DType()
		if readers := r.readers[old]; len(readers) == 1 && readers[0].Op().Name == "Cast" {
			dtype = readers[0].DType() // a narrower table would round again
		}
		table := npu.Cast(r.turnLast(npu.Cast(in[0], npu.F32), own), dtype)
		if r.from[old.Inputs()[1]].positional {
			table = r.settle(in[0].Name()+"/rotated", table)
		}
		return npu.Gather(table, in[1], 0)
	case r.entries[old]:
		g := in[0].Graph()
		x := g.Apply(op, old.Attrs(), in...)
		return g.Within(npu.Source{Name: old.Source().Name + "/rotate", Type: rotationType}, func() *npu.Value {
			return npu.Cast(r.turnLast(npu.Cast(x, npu.F32), own), old.DType())
		})
	}
	return nil
}

// layer rebuilds a product of activations and weights in the bases of both ends.
func (r *folder) layer(l layer, in []*npu.Value) *npu.Value {
	w, inputs, outputs := npu.Cast(in[1].Stack(), npu.F32), r.of[l.activation.Value], r.of[l.node]
	var shift *npu.Value
	if affine := r.norms[r.normBefore(l.activation.Value)]; len(affine) > 0 {
		if len(affine) > 1 {
			shift = npu.MatMul(npu.Cast(affine[1], npu.F32), w)
		}
		w = npu.Mul(w, npu.Reshape(npu.Cast(affine[0], npu.F32), -1, 1))
	}
	w = r.turnLast(asMatrices(w, func(m *npu.Value) *npu.Value { return r.turn(m, inputs) }), outputs)
	source := l.node.Source()
	if inputs != (basis{}) {
		source.Type = foldedType
	}
	g := w.Graph()
	w = g.Within(source, func() *npu.Value { return g.Apply("Cast", npu.Attrs{"to": in[1].DType()}, w) })
	y := npu.MatMul(in[0], pickedAlike(in[1], w))
	switch {
	case shift == nil:
	case l.biased != nil:
		r.shifts[l.biased] = shift
	default:
		return npu.Add(y, r.settle(l.name()+"/bias", npu.Cast(r.turnLast(shift, outputs), y.DType())))
	}
	return y
}

func beforeCasts(v *npu.Value) *npu.Value {
	for v.Op().Name == "Cast" {
		v = v.Inputs()[0]
	}
	return v
}

// turn takes the first axis of an F32 matrix into a basis. A rotation is the Kronecker
// product of two small ones, so it mixes all its channels for a few dozen MACs each.
func (r *folder) turn(m *npu.Value, b basis) *npu.Value {
	if b == (basis{}) {
		return m
	}
	rows, columns := m.Shape()[0], m.Shape()[1]
	x := m
	if b.count < rows {
		x = npu.Slice(m, 0, b.first, b.count, 1)
	}
	if b.centred {
		x = npu.Sub(x, npu.ReduceMean(x, 0))
	}
	inner := 1
	for b.size%(2*inner) == 0 && 2*inner*inner <= b.size {
		inner *= 2
	}
	x = npu.MatMul(r.factor(m.Graph(), inner), npu.Reshape(x, -1, inner, columns))
	x = npu.MatMul(r.factor(m.Graph(), b.size/inner), npu.Reshape(x, -1, b.size/inner, inner*columns))
	x = npu.Reshape(x, -1, columns)
	if b.first > 0 {
		x = npu.Concat(0, npu.Slice(m, 0, 0, b.first, 1), x)
	}
	if end := b.first + b.count; end < rows {
		x = npu.Concat(0, x, npu.Slice(m, 0, end, rows-end, 1))
	}
	return x
}

// turnLast is [folder.turn] for the last axis of any tensor.
func (r *folder) turnLast(x *npu.Value, b basis) *npu.Value {
	if b == (basis{}) {
		return x
	}
	return npu.Reshape(npu.Transpose(r.turn(npu.Transpose(npu.Reshape(x, -1, lastSize(x))), b)), x.Shape()...)
}

func (r *folder) factor(g *npu.Graph, n int) *npu.Value {
	if r.factors[n] == nil {
		t, _ := npu.FromFloat32s(solve.Orthogonal(n).Transposed().Data, n, n) // the shape is right
		r.factors[n] = g.Const(fmt.Sprint("rotation", n), t)
	}
	return r.factors[n]
}

// settle returns a constant with the value of v.
func (r *folder) settle(name string, v *npu.Value) *npu.Value {
	if r.shapesOnly || r.err != nil || lacksValues(v) {
		return v.Graph().ShapeOnly(name, v.DType(), v.Shape()...)
	}
	key := fingerprint(v, map[*npu.Value]string{})
	known, _ := r.settled.Load(key)
	t, _ := known.(*npu.Tensor)
	if t == nil {
		if t, r.err = ref.Eval(v, ref.WithContext(r.ctx)); r.err == nil {
			r.settled.Store(key, t)
		}
	}
	return v.Graph().Const(name, t)
}

func lacksValues(v *npu.Value) bool {
	return v.Op().Kind == npu.KindConst && v.Data() == nil || slices.ContainsFunc(v.Inputs(), lacksValues)
}
