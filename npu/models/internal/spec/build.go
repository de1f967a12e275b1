package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/spell"
	"npulab/internal/strictyaml"
	"npulab/npu"
)

// maxLayers counts each repeat, and each step of a recurrent layer.
const maxLayers = 1 << 14

type builder struct {
	*npu.Graph
	document *strictyaml.Document
	weights  source
	values   map[string]*npu.Value // by full name
	layers   int
}

// site is a layer as it is being built. A fault aborts the build, so that a
// type's function can be written as a formula.
type site struct {
	*builder
	*layer
	path   string   // in the file
	name   string   // in the model
	scopes []string // the full names of the blocks around it, outermost first
	x      *npu.Value
	taken  []string // the names of its weights
}

func (s *spec) build(document *strictyaml.Document, weights source) *npu.Graph {
	b := &builder{Graph: npu.NewGraph(s.Name), document: document, weights: weights, values: map[string]*npu.Value{}}
	for i, in := range s.Inputs {
		if b.values[in.Name] = b.Input(in.Name, in.DType, in.Shape...); b.values[in.Name].DType() == 0 {
			abort.With(at(join("inputs", strconv.Itoa(i)), "%v", b.fault()))
		}
	}
	y := b.chain(s.Layers, "layers", []string{""}, b.Inputs()[0])
	if len(s.Outputs) == 0 {
		b.Output("output", y)
	}
	for _, name := range s.Outputs {
		b.Output(name, b.find(name, []string{""}, "outputs"))
	}
	abort.Check(b.Err())
	return b.Graph
}

// fault returns the graph's error without the names of the graph and the node.
func (b *builder) fault() error {
	node := errors.Unwrap(b.Err())
	return cmp.Or(errors.Unwrap(node), node, b.Err())
}

// find looks for a name in the innermost block first. The file gives the name at path.
func (b *builder) find(name string, scopes []string, path string) *npu.Value {
	for _, scope := range slices.Backward(scopes) {
		if v := b.values[join(scope, name)]; v != nil {
			return v
		}
	}
	var names []string
	for _, full := range slices.Sorted(maps.Keys(b.values)) {
		names = append(names, strings.TrimPrefix(full, scopes[len(scopes)-1]+"."))
	}
	abort.With(at(path, "no input or earlier layer is named %q%s", name, spell.Hint(name, names)))
	return nil
}

// chain feeds each layer of a list to the next.
func (b *builder) chain(layers []layer, path string, scopes []string, x *npu.Value) *npu.Value {
	if len(layers) == 0 {
		abort.With(at(path, "is missing or empty; list layers like `- {type: linear, features: 10}`"))
	}
	for i := range layers {
		s := &site{builder: b, layer: &layers[i], path: join(path, strconv.Itoa(i)), scopes: scopes, x: x}
		x = s.build(path[strings.LastIndexByte(path, '.')+1:], i)
	}
	return x
}

func (s *site) build(list string, index int) *npu.Value {
	t := s.checkType()
	s.spend(1)
	automatic := fmt.Sprintf("%s_%d", t.name, index)
	if list == "shortcut" {
		automatic = "shortcut." + automatic
	}
	s.name = join(s.scopes[len(s.scopes)-1], cmp.Or(s.Name, automatic))
	if s.From != "" {
		s.x = s.operand("from", s.From)
	}
	s.checkInput(t)
	y := s.valid(s.Within(npu.Source{Name: s.name, Type: t.name}, func() *npu.Value {
		if t.nests {
			return t.build(s)
		}
		return s.activate(t.build(s))
	}))
	if file, ok := s.weights.(*stored); ok {
		file.checkAllUsed(s)
	}
	if s.values[s.name] != nil {
		s.fail("name", "the name %q is already in use", s.name)
	}
	s.values[s.name] = y
	return y
}

// fail aborts the build, for a fault of one of the layer's keys, or with "" of the layer.
func (s *site) fail(key, format string, args ...any) {
	abort.With(at(strings.TrimSuffix(join(s.path, key), "."), format, args...))
}

func (s *site) valid(y *npu.Value) *npu.Value {
	if y.DType() == 0 {
		s.fail("", "%s gets %v: %v", s.name, s.x.Shape(), s.fault())
	}
	return y
}

func (s *site) spend(layers int) {
	if s.layers += layers; s.layers > maxLayers {
		s.fail("", "the model has more than %d layers, counting repeats and recurrent steps", maxLayers)
	}
}

func (s *site) operand(key, name string) *npu.Value { return s.find(name, s.scopes, join(s.path, key)) }

// checkInput also casts the input to F32, the type of the weights.
func (s *site) checkInput(t layerType) {
	shape := s.x.Shape()
	if want := strings.Count(t.input, ",") + 1; t.input != "" && len(shape) != want && (len(shape) < want || !strings.HasSuffix(t.input, "...")) {
		s.fail("", "%s takes [%s], but gets %v; put a reshape before it", t.name, t.input, shape)
	} else if !t.anyDType {
		s.x = npu.Cast(s.x, npu.F32)
	}
}

// size returns that of an axis of the input; -1 is the last.
func (s *site) size(axis int) int {
	shape := s.x.Shape()
	return shape[(axis+len(shape))%len(shape)]
}
