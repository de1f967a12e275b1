// Package openvino writes graphs as OpenVINO IR, version 11.
//
// An operator is a row of one table. A composite that has none, or that its row
// declines, is written as its expansion. A user's kernel is written as its carrier.
package openvino

import (
	"encoding/xml"
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/lists"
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
	stem     string          // of the names that are given now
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

func convert(g *npu.Graph, d *devices.Device) (_ *net, err error) {
	defer abort.Catch(&err)
	w := &writer{carriers: abort.Must(carrier.Of(d)), taken: map[string]bool{}}
	g = abort.Must(g.Rewrite(func(*npu.Value, []*npu.Value) *npu.Value { return nil })) // drops what no output needs
	g = abort.Must(expand.Pruned(g))
	w.net = net{Name: g.Name(), Version: irVersion}
	tensors, ports := map[*npu.Value]tensor{}, map[string]bool{}
	name := func(t tensor, name string) {
		if name == "" {
			abort.Withf("an input or an output has no name; give it one")
		}
		if ports[name] {
			abort.Withf("two inputs or outputs are both named %q, which OpenVINO does not allow; rename one", name)
		}
		ports[name], t.port().Names = true, strings.ReplaceAll(name, ",", `\,`)
	}
	for _, v := range g.Nodes() {
		if v.DType().IsMinifloat() {
			abort.Withf("node %q: the type %v cannot be written as OpenVINO IR; save the model as .onnx", v.Source().Name, v.DType())
		}
		if v.Op().Kind == npu.KindInput || v.Op().Kind == npu.KindConst && v.Data() == nil {
			w.stem = v.Name()
			tensors[v] = w.add("Parameter", attrs{"element_type": v.DType(), "shape": v.Shape()}, v.DType(), v.Shape())
			name(tensors[v], v.Name())
		}
	}
	abort.Check(expand.Walk(g, tensors, w.write))
	for _, out := range g.Outputs() {
		y := tensors[out.Value]
		if w.stem = out.Name; y.port().Names != "" {
			y = w.reshape(y, y.shape...) // so that each name has a tensor of its own
		}
		name(y, out.Name)
		w.add("Result", nil, y.dtype, y.shape, y).layer.Out = nil
	}
	return &w.net, nil
}

// node is an exporter's view of the operator that it writes.
type node struct {
	*writer
	*npu.Value
	in []tensor
	// dtype is that of the layers' results, which may be wider than the node's.
	dtype npu.DType
}

// write is the [expand.Writer].
func (w *writer) write(v *npu.Value, source npu.Source, operands []tensor) (tensor, error) {
	w.stem = source.Name
	n, op := &node{w, v, operands, v.DType()}, v.Op()
	switch {
	case op.Kernel != nil:
		return n.carrier()
	case op.Kind == npu.KindConst:
		return w.constant(v.Data()), nil
	case exporters[op.Name] != nil:
		if y := n.widened(exporters[op.Name]); y.layer != nil {
			return w.as(y, v.DType()), nil
		}
	}
	return tensor{}, fmt.Errorf("the operator %s on %v cannot be written as OpenVINO IR; save the model as .onnx, which OpenVINO also reads", op.Name, operands[0].dtype)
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
	wide.in = lists.Map(n.in, func(x tensor) tensor { return n.as(x, npu.I32) })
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
	l := &layer{ID: len(w.Layers), Name: w.stem, Type: kind, Version: fmt.Sprint("opset", max(opsets[kind], 1)), Data: a.element()}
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
