package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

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

// site is a layer as it is being built. It keeps the first fault, so that a
// type's function can be written as a formula.
type site struct {
	*builder
	*layer
	path   string   // in the file
	name   string   // in the model
	scopes []string // the full names of the blocks around it, outermost first
	x      *npu.Value
	taken  []string // the names of its weights
	err    error
}

func (s *spec) build(document *strictyaml.Document, weights source) (*npu.Graph, error) {
	b := &builder{Graph: npu.NewGraph(s.Name), document: document, weights: weights, values: map[string]*npu.Value{}}
	for i, in := range s.Inputs {
		if b.values[in.Name] = b.Input(in.Name, in.DType, in.Shape...); b.values[in.Name].DType() == 0 {
			return nil, at(join("inputs", strconv.Itoa(i)), "%v", b.fault())
		}
	}
	y, err := b.chain(s.Layers, "layers", []string{""}, b.Inputs()[0])
	if err != nil {
		return nil, err
	}
	if len(s.Outputs) == 0 {
		b.Output("output", y)
	}
	for _, name := range s.Outputs {
		v, err := b.find(name, []string{""})
		if err != nil {
			return nil, at("outputs", "%v", err)
		}
		b.Output(name, v)
	}
	if err := b.Err(); err != nil {
		return nil, err
	}
	return b.Graph, nil
}

// fault returns the graph's error without the names of the graph and the node.
func (b *builder) fault() error {
	node := errors.Unwrap(b.Err())
	return cmp.Or(errors.Unwrap(node), node, b.Err())
}

// find looks for a name in the innermost block first.
func (b *builder) find(name string, scopes []string) (*npu.Value, error) {
	for _, scope := range slices.Backward(scopes) {
		if v := b.values[join(scope, name)]; v != nil {
			return v, nil
		}
	}
	var names []string
	for _, full := range slices.Sorted(maps.Keys(b.values)) {
		names = append(names, strings.TrimPrefix(full, scopes[len(scopes)-1]+"."))
	}
	return nil, fmt.Errorf("no input or earlier layer is named %q%s", name, spell.Hint(name, names))
}

// chain feeds each layer of a list to the next.
func (b *builder) chain(layers []layer, path string, scopes []string, x *npu.Value) (*npu.Value, error) {
	if len(layers) == 0 {
		return nil, at(path, "is missing or empty; list layers like `- {type: linear, features: 10}`")
	}
	for i := range layers {
		s := &site{builder: b, layer: &layers[i], path: join(path, strconv.Itoa(i)), scopes: scopes, x: x}
		if x = s.build(path[strings.LastIndexByte(path, '.')+1:], i); s.err != nil {
			return nil, s.err
		}
	}
	return x, nil
}

func (s *site) build(list string, index int) *npu.Value {
	t := s.checkType()
	if s.spend(1); s.err != nil {
		return nil
	}
	automatic := fmt.Sprintf("%s_%d", t.name, index)
	if list == "shortcut" {
		automatic = "shortcut." + automatic
	}
	s.name = join(s.scopes[len(s.scopes)-1], cmp.Or(s.Name, automatic))
	if s.From != "" {
		s.x = s.operand("from", s.From)
	}
	if s.err != nil || !s.checkInput(t) {
		return nil
	}
	y := s.Within(npu.Source{Name: s.name, Type: t.name}, func() *npu.Value {
		y := t.build(s)
		if s.err != nil || t.nests {
			return y
		}
		return s.activate(y)
	})
	if s.err != nil || !s.valid(y) {
		return nil
	}
	if err := s.weights.finish(s.name, s.taken); err != nil {
		return s.fail("", "%v", err)
	}
	if s.values[s.name] != nil {
		return s.fail("name", "the name %q is already in use", s.name)
	}
	s.values[s.name] = y
	return y
}

// fail notes a fault of one of the layer's keys, or with "" of the layer.
func (s *site) fail(key, format string, args ...any) *npu.Value {
	if s.err == nil {
		s.err = at(strings.TrimSuffix(join(s.path, key), "."), format, args...)
	}
	return s.x
}

func (s *site) valid(y *npu.Value) bool {
	if y.DType() == 0 {
		s.fail("", "%s gets %v: %v", s.name, s.x.Shape(), s.fault())
	}
	return s.err == nil
}

func (s *site) spend(layers int) {
	if s.layers += layers; s.layers > maxLayers {
		s.fail("", "the model has more than %d layers, counting repeats and recurrent steps", maxLayers)
	}
}

func (s *site) operand(key, name string) *npu.Value {
	v, err := s.find(name, s.scopes)
	if err != nil {
		return s.fail(key, "%v", err)
	}
	return v
}

// checkInput also casts the input to F32, the type of the weights.
func (s *site) checkInput(t layerType) bool {
	shape := s.x.Shape()
	if want := strings.Count(t.input, ",") + 1; t.input != "" && len(shape) != want && (len(shape) < want || !strings.HasSuffix(t.input, "...")) {
		s.fail("", "%s takes [%s], but gets %v; put a reshape before it", t.name, t.input, shape)
	} else if !t.anyDType {
		s.x = npu.Cast(s.x, npu.F32)
	}
	return s.err == nil
}

// size returns that of an axis of the input; -1 is the last.
func (s *site) size(axis int) int {
	shape := s.x.Shape()
	return shape[(axis+len(shape))%len(shape)]
}
