// Package spec builds a graph from a YAML list of layers. Layers, and the names
// and layouts of their weights, are PyTorch's.
package spec

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/internal/strictyaml"
	"npulab/npu"
)

const formatVersion = 1

var (
	format   = strictyaml.Format{Holds: "model", Version: formatVersion, IfEmpty: "a spec has format_version, inputs and layers"}
	at, join = strictyaml.At, strictyaml.Join
)

type spec struct {
	FormatVersion int                     `yaml:"format_version"`
	Name          string                  `yaml:"name"`
	Description   string                  `yaml:"description"`
	Weights       string                  `yaml:"weights"`
	Seed          *int                    `yaml:"seed"`
	Inputs        strictyaml.List[input]  `yaml:"inputs"`
	Layers        []layer                 `yaml:"layers"`
	Outputs       strictyaml.List[string] `yaml:"outputs"`
}

type input struct {
	Name  string    `yaml:"name"`
	DType npu.DType `yaml:"dtype"`
	Shape []int     `yaml:"shape"`
}

// Options are what a spec's text does not say.
type Options struct {
	Name   string           // of the graph, if the spec has none
	Shapes map[string][]int // replace those of the inputs
	// ReadArrays reads the file that the key weights names.
	ReadArrays func(path string) (npu.Feed, error)
}

// Parse returns the graph of a spec. Errors name file and line.
func Parse(file string, text []byte, options Options) (*npu.Graph, error) {
	var s spec
	document, err := format.Decode(file, text, &s)
	if err != nil {
		return nil, err
	}
	g, err := s.graph(document, options)
	return g, document.Locate(err)
}

func (s *spec) graph(document *strictyaml.Document, options Options) (_ *npu.Graph, err error) {
	defer abort.Catch(&err)
	s.Name = cmp.Or(s.Name, options.Name)
	s.check()
	s.reshapeInputs(options.Shapes)
	// A first pass with no values finds most faults before anything large is made.
	sizes := &shapesOnly{}
	g := s.build(document, sizes)
	switch {
	case s.Seed != nil && sizes.elements > maxSeeded:
		return nil, at("seed", "%.0f weights are over the limit of %d for a seed; remove it, and the model can still be timed", sizes.elements, maxSeeded)
	case s.Seed != nil:
		return s.build(document, seeded(*s.Seed)), nil
	case s.Weights != "":
		arrays, err := options.ReadArrays(s.Weights)
		if err != nil {
			return nil, at("weights", "%v", err)
		}
		return s.build(document, &stored{s.Weights, arrays}), nil
	}
	return g, nil
}

func (s *spec) check() {
	switch {
	case s.FormatVersion != formatVersion:
		abort.With(at("format_version", "is missing or wrong; write `format_version: %d`", formatVersion))
	case s.Weights != "" && s.Seed != nil:
		abort.With(at("seed", "give weights or a seed, not both"))
	case len(s.Inputs) == 0:
		abort.With(at("inputs", "is missing; write one like `inputs: {name: image, shape: [1, 3, 224, 224]}`"))
	}
	for i := range s.Inputs {
		in, path := &s.Inputs[i], join("inputs", strconv.Itoa(i))
		in.Name, in.DType = cmp.Or(in.Name, "input"), cmp.Or(in.DType, npu.F32)
		if len(in.Shape) < 2 || slices.Min(in.Shape) < 1 {
			abort.With(at(path, "its shape needs the batch size and at least one more size, all positive, as in `shape: [1, 64]`"))
		}
	}
}

// reshapeInputs gives a new shape to the inputs that are named, and to the
// others that the spec gives the same shape.
func (s *spec) reshapeInputs(shapes map[string][]int) {
	declared := slices.Clone(s.Inputs)
	names := lists.Map(declared, func(in input) string { return in.Name })
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		named, shape := slices.Index(names, name), shapes[name]
		if named < 0 {
			abort.Withf("a shape is given for %q, which is not an input%s", name, spell.HintOrList(name, names))
		}
		old := declared[named].Shape
		if len(shape) != len(old) || slices.Min(shape) < 1 {
			abort.Withf("the input %q needs %d positive sizes, like %v, not %v", name, len(old), npu.Shape(old), npu.Shape(shape))
		}
		for i, in := range declared {
			if i == named || shapes[in.Name] == nil && slices.Equal(in.Shape, old) {
				s.Inputs[i].Shape = shape
			}
		}
	}
}
