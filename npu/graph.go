package npu

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"npulab/internal/lists"
	"npulab/internal/spell"
)

// Graph is a network: inputs, constants and operators, in an order in which
// every node follows its inputs. Goroutines may add to it at once, but the
// order and the default names of the nodes then vary, and [Graph.Within] fails.
type Graph struct {
	name string

	// mutex guards additions, since Go ends the process at a race on a map.
	mutex   sync.Mutex
	nodes   []*Value
	inputs  []*Value
	outputs []Output
	names   map[string]bool
	source  *Source
	err     error

	inputNames, outputNames map[string]bool
	portRoles               map[string]Role
	author                  Author
	quantization            Quantization
	missingFile             string
	// compounds are the sources that [compound] made up, and that [Value.Named] may rename.
	compounds map[Source]bool
	// spare is room for nodes, and inferred has the result of each kind of composite, which takes an expansion to find.
	spare    []Value
	inferred sync.Map
}

// Output is a named result of a graph.
type Output struct {
	Name  string
	Value *Value
}

// Source is an operator of the user's model. Nodes that stand for it, after
// import, quantization or expansion, carry it for profiles and errors.
type Source struct {
	Name string
	Type string
	// Role stays with the operator when it is renamed or rewritten. Most have none.
	Role Role `json:",omitempty"`
}

// NewGraph returns an empty graph.
func NewGraph(name string) *Graph {
	return &Graph{name: name}
}

// Name returns the graph's name.
func (g *Graph) Name() string { return g.name }

// Nodes returns all values, each after its inputs.
func (g *Graph) Nodes() []*Value {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return slices.Clone(g.nodes)
}

// Inputs returns the inputs in the order of their declaration.
func (g *Graph) Inputs() []*Value { return slices.Clone(g.inputs) }

// Outputs returns the outputs in the order of their declaration.
func (g *Graph) Outputs() []Output { return slices.Clone(g.outputs) }

// Err returns the first fault met while building, or an error if there is no output.
func (g *Graph) Err() error {
	switch {
	case g == nil:
		return errors.New("the graph is nil")
	case g.err != nil:
		return fmt.Errorf("graph %q: %w", g.name, g.err)
	case len(g.outputs) == 0:
		return fmt.Errorf("graph %q has no output; name one with Output", g.name)
	}
	return nil
}

// Input declares a tensor that is given at run time.
func (g *Graph) Input(name string, dtype DType, shape ...int) *Value {
	v := g.leaf(inputOp, name, dtype, shape)
	v.varies = true
	if !g.addInput(name, v) {
		return g.fail(v, errors.New("an input of this name exists"))
	}
	return v
}

func (g *Graph) addInput(name string, v *Value) (isNew bool) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.inputNames[name] {
		return false
	}
	delete(g.names, v.name)
	v.name = name // even if another node has it: feeds go by this name
	g.inputs = append(g.inputs, v)
	include(&g.names, name)
	include(&g.inputNames, name)
	return true
}

func (g *Graph) hasInput(name string) bool {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.inputNames[name]
}

// Const declares a weight.
func (g *Graph) Const(name string, t *Tensor) *Value {
	if t == nil {
		return g.fail(g.add(constOp, name, nil, nil), errors.New("the tensor is nil"))
	}
	v := g.leaf(constOp, name, t.dtype, t.shape)
	g.mutex.Lock()
	defer g.mutex.Unlock()
	v.data = t
	return v
}

// ShapeOnly declares a weight with no values. A graph that has one can be
// quantized, compiled and timed, but not run.
func (g *Graph) ShapeOnly(name string, dtype DType, shape ...int) *Value {
	return g.leaf(constOp, name, dtype, shape)
}

// Scalar declares a constant of no axes.
func (g *Graph) Scalar(dtype DType, value float64) *Value {
	t, err := FromValues(dtype, []float64{value})
	if err != nil {
		return g.fail(g.add(constOp, "", nil, nil), err)
	}
	return g.Const("", t)
}

// Output names a result. Naming it again replaces it.
func (g *Graph) Output(name string, v *Value) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if v == nil || v.graph != g || v.index < 0 {
		if g.err == nil {
			g.err = fmt.Errorf("output %q is not a value of this graph", name)
		}
		return
	}
	if g.outputNames[name] {
		g.outputs = slices.DeleteFunc(g.outputs, func(o Output) bool { return o.Name == name })
	}
	g.outputs = append(g.outputs, Output{name, v})
	include(&g.outputNames, name)
}

// include adds a key to a set that may be nil, since the zero Graph is usable.
func include[K comparable](set *map[K]bool, key K) {
	if *set == nil {
		*set = map[K]bool{}
	}
	(*set)[key] = true
}

// Apply adds the built-in operator of the given name, or else the registered kernel.
func (g *Graph) Apply(op string, attrs Attrs, inputs ...*Value) *Value {
	return g.ApplyNamed("", op, attrs, inputs...)
}

// ApplyNamed is [Graph.Apply] with a name for the node. A name that is taken gets a suffix.
func (g *Graph) ApplyNamed(name, op string, attrs Attrs, inputs ...*Value) *Value {
	def := LookupOp(op)
	if def == nil && LookupKernel(op) != nil {
		def = LookupKernel(op).ops[0]
	}
	if def == nil {
		v := g.add(&Op{Name: op}, name, nil, nil)
		return g.fail(v, fmt.Errorf("unknown operator %q%s", op, spell.Hint(op, append(slices.Sorted(maps.Keys(registry)), KernelNames()...))))
	}
	unsound := func(in *Value) bool { return in == nil || in.graph != g || !in.dtype.valid() }
	if k := def.Kernel; k != nil && k.Specialize != nil && slices.ContainsFunc(inputs, unsound) {
		attrs = nil // the operand's fault is the one to report
	} else if k != nil && k.Specialize != nil {
		special, err := k.Specialize(inputs, attrs)
		if err != nil {
			return g.fail(g.add(def, name, nil, nil), err)
		}
		def, attrs = special.ops[0], nil
	}
	attrs, err := def.checked(attrs)
	if err != nil {
		return g.fail(g.add(def, name, nil, nil), err)
	}
	if inputs = slices.Clone(inputs); def.Kernel != nil {
		def.Kernel.castInputs(inputs)
	}
	return g.check(g.add(def, name, attrs, inputs))
}

// check gives a new node its type and shape, or records why it has none.
func (g *Graph) check(v *Value) *Value {
	for i, in := range v.inputs {
		if in == nil || in.graph != g || in.index < 0 {
			v.inputs = nil
			return g.fail(v, fmt.Errorf("input %d is not a value of this graph", i+1))
		}
		v.varies = v.varies || in.varies
	}
	if slices.ContainsFunc(v.inputs, func(in *Value) bool { return !in.dtype.valid() }) {
		return v
	}
	dtype, shape, err := g.infer(v)
	if err == nil {
		err = shape.check(1)
	}
	if err != nil {
		return g.fail(v, err)
	}
	v.dtype, v.shape = dtype, shape
	return v
}

func (g *Graph) infer(v *Value) (DType, Shape, error) {
	if v.op.Kind != KindComposite {
		return v.op.infer(v.inputs, v.attrs)
	}
	key := v.AppendKey(make([]byte, 0, 128))
	for _, in := range v.inputs {
		key = lists.AppendKey(append(key, byte(in.dtype)), in.shape...)
	}
	if like, ok := g.inferred.Load(string(key)); ok {
		return like.(inference).dtype, like.(inference).shape, nil
	}
	dtype, shape, err := v.op.infer(v.inputs, v.attrs)
	if err == nil {
		g.inferred.Store(string(key), inference{dtype, shape})
	}
	return dtype, shape, err
}

type inference struct {
	dtype DType
	shape Shape
}

// Within attributes the nodes that build adds to one operator of the user's model.
// Inside an operator of the same type, as when a [Graph.Rewrite] renames one, it inherits the role.
func (g *Graph) Within(source Source, build func() *Value) *Value {
	g.checkRole(&source.Role)
	outer := g.enterSource(&source)
	defer func() {
		if g.leaveSource(outer) != &source {
			g.setErr(&nodeError{source, errors.New("another goroutine added an operator to the graph meanwhile; guard the graph with a sync.Mutex")})
		}
	}()
	return build()
}

func (g *Graph) enterSource(source *Source) (outer *Source) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if outer, g.source = g.source, source; outer != nil && outer.Type == source.Type {
		source.Role = cmp.Or(source.Role, outer.Role)
	}
	return outer
}

func (g *Graph) leaveSource(outer *Source) (left *Source) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	left, g.source = g.source, outer
	return left
}

func (g *Graph) leaf(op *Op, name string, dtype DType, shape Shape) *Value {
	v := g.add(op, name, nil, nil)
	_, err := tensorBytes(dtype, shape)
	if err = cmp.Or(err, shape.check(1)); err != nil {
		return g.fail(v, err)
	}
	v.dtype, v.shape = dtype, slices.Clone(shape)
	return v
}

// add appends a node, which is invalid until it is given a type.
func (g *Graph) add(op *Op, name string, attrs Attrs, inputs []*Value) *Value {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if len(g.spare) == 0 {
		g.spare = make([]Value, min(len(g.nodes)/4+1, 128))
	}
	v := &g.spare[0]
	g.spare = g.spare[1:]
	v.graph, v.index, v.op, v.attrs, v.inputs = g, len(g.nodes), op, attrs, inputs
	if g.setName(v, name); g.source != nil {
		v.source = g.source
	} else {
		v.source = new(v.ownSource())
	}
	g.nodes = append(g.nodes, v)
	return v
}

// setName gives a node a name that no other has. With none given, it makes one up. The mutex must be held.
func (g *Graph) setName(v *Value, name string) {
	if name == "" {
		name = strings.ToLower(v.op.Type()) + "_" + strconv.Itoa(v.index)
	}
	for taken := len(g.names); ; name += "_" + strconv.Itoa(v.index) {
		if include(&g.names, name); len(g.names) > taken {
			v.name = name
			return
		}
	}
}

// nodeError is a fault in one node.
type nodeError struct {
	source Source
	err    error
}

func (e *nodeError) Error() string {
	return fmt.Sprintf("node %q (%s): %v", e.source.Name, e.source.Type, e.err)
}

func (e *nodeError) Unwrap() error { return e.err }

func (g *Graph) fail(v *Value, err error) *Value {
	v.dtype, v.shape = 0, nil
	g.setErr(&nodeError{*v.source, err})
	return v
}

func (g *Graph) setErr(err error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.err == nil {
		g.err = err
	}
}

// ShapesOnly reports whether some constant of g has no values.
func (g *Graph) ShapesOnly() bool {
	return slices.ContainsFunc(g.Nodes(), func(v *Value) bool { return v.op.Kind == KindConst && v.data == nil })
}
