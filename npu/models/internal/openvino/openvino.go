// Package openvino writes graphs as OpenVINO IR, version 11.
//
// An operator is a row of one table. A composite that has none, or that its row
// declines, is written as its expansion. A user's kernel is written as its carrier.
package openvino

import (
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/internal/carrier"
	"npulab/npu/models/internal/expand"
	"npulab/npu/ref"
)

// tensor is the result of a layer.
type tensor struct {
	layer *layer
	dtype npu.DType
	shape npu.Shape
}

func (t tensor) port() *port { return &t.layer.Out.Ports[0] }

type attrs map[string]any

type writer struct {
	net
	carriers []devices.Carrier
	offset   int             // of the next weight
	taken    map[string]bool // layers' names
	source   npu.Source      // of the layers that are added now
}

// Save writes g to path, and its weights beside it, with the extension .bin.
// The carriers are those of d, which may be nil; see [carrier.Of].
func Save(path string, g *npu.Graph, d *devices.Device) error {
	n, err := convert(g, d)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return n.save(path)
}

func convert(g *npu.Graph, d *devices.Device) (*net, error) {
	carriers, err := carrier.Of(d)
	if err != nil {
		return nil, err
	}
	g, err = g.Rewrite(func(*npu.Value, []*npu.Value) *npu.Value { return nil }) // drops what no output needs
	if err != nil {
		return nil, err
	}
	w := &writer{net: net{Name: g.Name(), Version: irVersion}, carriers: carriers, taken: map[string]bool{}}
	tensors, ports := map[*npu.Value]tensor{}, map[string]bool{}
	name := func(t tensor, name string) error {
		if name == "" {
			return errors.New("an input or an output has no name; give it one")
		}
		if ports[name] {
			return fmt.Errorf("two inputs or outputs are both named %q, which OpenVINO does not allow; rename one", name)
		}
		ports[name], t.port().Names = true, strings.ReplaceAll(name, ",", `\,`)
		return nil
	}
	for _, v := range g.Nodes() {
		if v.Op().Kind == npu.KindInput || v.Op().Kind == npu.KindConst && v.Data() == nil {
			w.source.Name = v.Name()
			tensors[v] = w.add("Parameter", attrs{"element_type": v.DType(), "shape": v.Shape()}, v.DType(), v.Shape())
			if err := name(tensors[v], v.Name()); err != nil {
				return nil, err
			}
		}
	}
	if err := w.addNodes(g, tensors, true); err != nil {
		return nil, err
	}
	for _, out := range g.Outputs() {
		y := tensors[out.Value]
		if w.source.Name = out.Name; y.port().Names != "" {
			y = w.reshape(y, y.shape...) // so that each name has a tensor of its own
		}
		if err := name(y, out.Name); err != nil {
			return nil, err
		}
		w.add("Result", nil, y.dtype, y.shape, y).layer.Out = nil
	}
	return &w.net, nil
}

// addNodes fills in tensors, which holds g's inputs. An expansion's nodes are not outermost, and keep their composite's name.
func (w *writer) addNodes(g *npu.Graph, tensors map[*npu.Value]tensor, outermost bool) (err error) {
	for _, v := range g.Nodes() {
		if outermost {
			w.source = v.Source()
		}
		switch {
		case tensors[v].layer != nil:
		case v.Op().Kind == npu.KindConst:
			tensors[v] = w.constant(v.Data())
		default:
			n := &node{writer: w, Value: v, dtype: v.DType()}
			for _, in := range v.Inputs() {
				n.in = append(n.in, tensors[in])
			}
			if tensors[v], err = n.export(); err != nil {
				return fmt.Errorf("node %q (%s): %w", w.source.Name, w.source.Type, err)
			}
		}
	}
	return nil
}

// node is an exporter's view of the operator that it writes.
type node struct {
	*writer
	*npu.Value
	in []tensor
	// dtype is that of the layers' results, which may be wider than the node's.
	dtype npu.DType
}

func (n *node) export() (tensor, error) {
	op := n.Op()
	if op.Kernel != nil {
		return n.carrier()
	}
	if export := exporters[op.Name]; export != nil {
		if y := n.widened(export); y.layer != nil {
			return n.as(y, n.DType()), nil
		}
	}
	if op.Kind != npu.KindComposite {
		return tensor{}, fmt.Errorf("the operator %s on %v cannot be written as OpenVINO IR; save the model as .onnx, which OpenVINO also reads", op.Name, n.in[0].dtype)
	}
	return expand.Inline(n.Value, n.in, func(g *npu.Graph, tensors map[*npu.Value]tensor) error {
		return errors.Unwrap(n.addNodes(g, tensors, false)) // The caller names the node.
	})
}

// isNarrow reports whether OpenVINO saturates a type where we wrap, or for booleans has no arithmetic.
func isNarrow(t npu.DType) bool { return !t.IsFloat() && t.Bits() < 32 }

// widened does arithmetic on narrow integers in 32 bits.
func (n *node) widened(export exporter) tensor {
	op := n.Op()
	computes := op.Kind == npu.KindElementwise && op.Name != "Where" && op.Name != "Cast" || op.Kind == npu.KindReduce || op.Name == "CumSum"
	if !computes || !isNarrow(n.dtype) || n.in[0].dtype != n.dtype {
		return export(n)
	}
	wide := node{writer: n.writer, Value: n.Value, dtype: npu.I32}
	if slices.Contains([]string{"Equal", "Less", "LessOrEqual"}, op.Name) {
		wide.dtype = npu.Bool
	}
	for _, x := range n.in {
		wide.in = append(wide.in, n.as(x, npu.I32))
	}
	y := export(&wide)
	if y.layer == nil {
		return y
	}
	return n.wrapped(y, n.dtype)
}

// wrapped brings an integer into the range of a narrow type, by dropping its high bits.
func (w *writer) wrapped(x tensor, dtype npu.DType) tensor {
	if dtype == npu.Bool {
		return x
	}
	with := func(kind string, x tensor, operand int) tensor {
		return w.add(kind, nil, x.dtype, x.shape, x, w.scalar(x.dtype, float64(operand)))
	}
	y, sign := with("BitwiseAnd", x, 1<<dtype.Bits()-1), 1<<(dtype.Bits()-1)
	if dtype.Round(-1) < 0 {
		y = with("Subtract", with("BitwiseXor", y, sign), sign)
	}
	return y
}

func (n *node) carrier() (tensor, error) {
	c, refused := carrier.Choose(n.carriers, n.Value)
	if c == nil {
		return tensor{}, fmt.Errorf("no carrier can take the place of kernel %s:\n  %s", n.Op().Type(), strings.Join(carrier.Summary(refused), "\n  "))
	}
	y := n.like(c.Name, map[string]attrs{"Convert": {"destination_type": c.Out}, "FakeQuantize": {"levels": 256}}[c.Name], n.in...)
	if c.In[0] == npu.F32 && c.Out == npu.F32 { // or else Intel's compiler wraps it in conversions
		y.layer.Marks = &markList{[]*element{attrs{"name": "DisablePrecisionConversion", "version": 0, "value": "dynamic:f16"}.element()}}
	}
	return y, nil
}

func (a attrs) element() *element {
	if len(a) == 0 {
		return nil
	}
	e := &element{}
	for _, name := range slices.Sorted(maps.Keys(a)) {
		value := fmt.Sprint(a[name])
		switch v := a[name].(type) {
		case npu.DType:
			value = elementType(v)
		case npu.Shape:
			value = list(v)
		case []int:
			value = list(v)
		}
		e.Attrs = append(e.Attrs, xml.Attr{Name: xml.Name{Local: name}, Value: value})
	}
	return e
}

func list(values []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ",")
}

// add adds a layer whose result has the given type and shape.
func (w *writer) add(kind string, a attrs, dtype npu.DType, shape npu.Shape, in ...tensor) tensor {
	l := &layer{ID: len(w.Layers), Name: w.source.Name, Type: kind, Version: fmt.Sprint("opset", max(opsets[kind], 1)), Data: a.element()}
	for l.Name == "" || w.taken[l.Name] {
		l.Name += fmt.Sprintf("/%s_%d", kind, l.ID)
	}
	if len(in) > 0 {
		l.In = &portList{}
	}
	for i, x := range in {
		l.In.Ports = append(l.In.Ports, port{ID: i, Precision: precision(x.dtype), Dims: x.shape})
		w.Edges = append(w.Edges, edge{x.layer.ID, x.port().ID, l.ID, i})
	}
	l.Out = &portList{[]port{{ID: len(in), Precision: precision(dtype), Dims: shape}}}
	w.Layers, w.taken[l.Name] = append(w.Layers, l), true
	return tensor{l, dtype, shape}
}

// like adds a layer whose result is like the node's.
func (n *node) like(kind string, a attrs, in ...tensor) tensor {
	return n.add(kind, a, n.dtype, n.Shape(), in...)
}

func (w *writer) constant(t *npu.Tensor) tensor {
	data := t.Bytes()
	y := w.add("Const", attrs{"element_type": t.DType(), "shape": t.Shape(), "offset": w.offset, "size": len(data)}, t.DType(), t.Shape())
	padding := -len(data) & 7 // runtimes map the file, and read elements in place
	w.weights, w.offset = append(w.weights, data, make([]byte, padding)), w.offset+len(data)+padding
	return y
}

func (w *writer) scalar(dtype npu.DType, value float64) tensor {
	t, _ := npu.FromValues(dtype, []float64{value})
	return w.constant(t)
}

func (w *writer) ints(values ...int) tensor { return w.constant(ref.Array(values)) }

func (w *writer) as(x tensor, dtype npu.DType) tensor {
	if x.dtype == dtype {
		return x
	}
	return w.add("Convert", attrs{"destination_type": dtype}, dtype, x.shape, x)
}

func (w *writer) reshape(x tensor, shape ...int) tensor {
	return w.add("Reshape", attrs{"special_zero": false}, x.dtype, shape, x, w.ints(shape...))
}
