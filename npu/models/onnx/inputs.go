package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/spell"
)

// declareInputs gives each open size a value: the caller's, or the one that its
// symbol has in another input, or 1 if it is on a first axis.
func (b *builder) declareInputs(inputs []valueInfo, shapes map[string][]int) {
	var names []string
	symbols := map[string]int{}
	for _, in := range inputs {
		if !in.isTensor || in.name == "" {
			refuse("the input %q is not a named tensor; sequences, maps and optionals are not supported", in.name)
		}
		names = append(names, in.name)
		if shape, ok := shapes[in.name]; ok && in.hasShape {
			in.bindSymbols(shape, symbols)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		if !slices.Contains(names, name) {
			refuse("a shape is given for %q, but the model has no such input%s", name, spell.HintOrList(name, names))
		}
	}
	for _, in := range inputs {
		shape, ok := shapes[in.name]
		if !ok {
			shape = in.resolve(symbols)
		}
		b.values[in.name] = valid(b.graph.Input(in.name, dtypeOf(in.dataType, fmt.Sprintf("the input %q", in.name)), shape...))
	}
}

func (in valueInfo) bindSymbols(shape []int, symbols map[string]int) {
	if !slices.EqualFunc(in.dims, shape, func(d dimension, size int) bool { return d.size <= 0 || d.size == size }) {
		refuse("the input %q has shape %s in the model, which the given shape [%s] does not fit", in.name, in.shapeText(), join(shape, "x"))
	}
	for a, d := range in.dims {
		if d.symbol != "" {
			symbols[d.symbol] = shape[a]
		}
	}
}

func (in valueInfo) resolve(symbols map[string]int) []int {
	if !in.hasShape {
		in.refuseOpen("no shape", []int{1, 3, 224, 224})
	}
	const exampleSize = 224
	shape, open := make([]int, len(in.dims)), false
	for a, d := range in.dims {
		switch {
		case d.size > 0:
			shape[a] = d.size
		case d.size == 0:
			refuse("the input %q has shape %s, and empty tensors are not supported; if 0 stands for any size, set it with --shape or models.Shape", in.name, in.shapeText())
		case symbols[d.symbol] > 0:
			shape[a] = symbols[d.symbol]
		case a == 0:
			shape[a] = 1
		default:
			shape[a], open = exampleSize, true
		}
	}
	if open {
		in.refuseOpen("the symbolic shape "+in.shapeText(), shape)
	}
	return shape
}

func (in valueInfo) refuseOpen(what string, example []int) {
	refuse("the input %q has %s; set its sizes, as in --shape %s=%s or models.Shape(%q, %s)",
		in.name, what, printable(in.name), join(example, "x"), in.name, join(example, ", "))
}

func (in valueInfo) shapeText() string {
	var dims []string
	for _, d := range in.dims {
		if d.size >= 0 {
			dims = append(dims, strconv.Itoa(d.size))
		} else {
			dims = append(dims, cmp.Or(printable(d.symbol), "?"))
		}
	}
	return "[" + strings.Join(dims, " x ") + "]"
}

func join(sizes []int, separator string) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(sizes), "[]"), " ", separator)
}
