// Package traced holds a kernel of the tile language, traced for its operands' shapes, as an operator.
// The compiler calls its tile IR, and cpu_ref interprets it.
package traced

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"npulab/internal/version"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// Form names traces among the forms of users' kernels.
const Form = "tiles"

// formatVersion 2 added strided views, picks, updates, transposes, scaled products and uneven loops.
const formatVersion = 2

// Trace is a kernel for operands of fixed types and shapes.
type Trace struct {
	FormatVersion int       `json:"format_version"`
	Inputs        []Operand `json:"inputs"`
	Outputs       []Operand `json:"outputs"`
	// Views has an entry for each of the kernel's parameters.
	Views  []View         `json:"views"`
	Blocks map[string]int `json:"blocks,omitempty"`
	Kernel *tile.Kernel   `json:"kernel"`
}

// Operand is a tensor of the graph.
type Operand struct {
	Name  string    `json:"name"`
	DType npu.DType `json:"dtype"`
	Shape npu.Shape `json:"shape"`
}

// View is how a kernel sees an operand: with its leading axes merged until it
// has no more than Axes, then perhaps with the last two swapped, then padded.
type View struct {
	Output     bool              `json:"output,omitempty"`
	Operand    int               `json:"operand"`
	Axes       int               `json:"axes"`
	Transposed bool              `json:"transposed,omitempty"`
	Before     [tile.MaxRank]int `json:"before,omitzero"`
	After      [tile.MaxRank]int `json:"after,omitzero"`
	Fill       layout.Number     `json:"fill,omitempty"`
	// Strides, if set, takes the place of the merging. It lays three axes over the operand's elements in row-major order.
	Strides *layout.Layout `json:"strides,omitempty"`
}

// Groups lists the operand's axes that make up each of the three, before any swap.
func (v View) Groups(rank int) [][]int {
	groups := make([][]int, tile.MaxRank)
	for a := range rank {
		at := tile.MaxRank - min(rank-a, v.Axes)
		groups[at] = append(groups[at], a)
	}
	return groups
}

// Shape returns the merged sizes, before any swap or padding.
func (v View) Shape(operand npu.Shape) [tile.MaxRank]int {
	if v.Strides != nil {
		return [tile.MaxRank]int(v.Strides.Shape())
	}
	shape := [...]int{1, 1, 1}
	for at, group := range v.Groups(len(operand)) {
		for _, a := range group {
			shape[at] *= operand[a]
		}
	}
	return shape
}

// CheckStrides reports why a layout cannot be a view of an operand.
func CheckStrides(l *layout.Layout, of Operand) error {
	if err := l.Validate(); err != nil {
		return err
	}
	if lo, hi := l.Span(); len(l.Axes) != tile.MaxRank || lo < 0 || hi > of.Shape.Len() {
		return fmt.Errorf("a view of %s needs %d axes that stay within its %d elements, and %v does not have them", of.Name, tile.MaxRank, of.Shape.Len(), l)
	}
	return nil
}

// Padded reports whether the view reaches outside its operand.
func (v View) Padded() bool { return v.Before != [tile.MaxRank]int{} || v.After != [tile.MaxRank]int{} }

var namePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,63}$`)

// IsName reports whether the text forms can hold a name.
func IsName(name string) bool { return namePattern.MatchString(name) }

// Of returns the trace that a node runs, or nil.
func Of(v *npu.Value) *Trace {
	if k := v.Op().Kernel; k != nil {
		t, _ := k.Body.(*Trace)
		return t
	}
	return nil
}

// Operator returns the trace as a kernel that is not yet defined.
func (t *Trace) Operator() (*npu.Kernel, error) {
	t.FormatVersion = cmp.Or(t.FormatVersion, formatVersion) // A stored one keeps its own, since its operator is named after its code.
	code, err := json.Marshal(t)
	if err != nil {
		return nil, err
	}
	sparseIn, sparseOut := t.sparse()
	return &npu.Kernel{
		Name: t.Kernel.Name, In: make([]npu.Operand, len(t.Inputs)), Out: make([]npu.Operand, len(t.Outputs)),
		Form: Form, Code: code, Body: t, Infer: t.infer, Tensors: t.interpret, SparseIn: sparseIn, SparseOut: sparseOut,
	}, nil
}

// CopyOfKernel returns tile IR that passes may change.
func (t *Trace) CopyOfKernel() (*tile.Kernel, error) {
	text, err := json.Marshal(t.Kernel)
	if err != nil {
		return nil, err
	}
	k := &tile.Kernel{}
	return k, json.Unmarshal(text, k)
}

func (t *Trace) infer(output int, in []*npu.Value, _ npu.Attrs) (npu.DType, npu.Shape, error) {
	for i, o := range t.Inputs {
		if v := in[i]; v.DType() != o.DType || !slices.Equal(v.Shape(), o.Shape) {
			return 0, nil, fmt.Errorf("the kernel was traced for %s of %v%v, not %v%v; apply it again", o.Name, o.DType, o.Shape, v.DType(), v.Shape())
		}
	}
	return t.Outputs[output].DType, slices.Clone(t.Outputs[output].Shape), nil
}

// Decode makes a kernel from its Code again.
func Decode(name string, code []byte) (*npu.Kernel, error) {
	t := &Trace{}
	err := json.Unmarshal(code, t)
	if newer := version.CheckFormat("its trace", t.FormatVersion, formatVersion); newer != nil {
		err = newer
	}
	if err == nil {
		err = t.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", name, err)
	}
	return t.Operator()
}

func (t *Trace) validate() error {
	if t.FormatVersion < 1 {
		return errors.New("it has no format_version")
	}
	if t.Kernel == nil || len(t.Views) != len(t.Kernel.Params) || len(t.Kernel.Sizes) > 0 {
		return errors.New("it needs tile IR with no sizes, and a view for each parameter")
	}
	for i, v := range t.Views {
		operands := t.Inputs
		if v.Output {
			operands = t.Outputs
		}
		if v.Operand < 0 || v.Operand >= len(operands) || operands[v.Operand].DType != t.Kernel.Params[i].DType ||
			v.Axes < 1 || v.Axes > tile.MaxRank || min(slices.Min(v.Before[:]), slices.Min(v.After[:])) < 0 || v.Output && v.Padded() ||
			v.Strides != nil && CheckStrides(v.Strides, operands[v.Operand]) != nil {
			return fmt.Errorf("parameter %s is not a view of one of its operands", t.Kernel.Params[i].Name)
		}
	}
	if !t.startsWell() {
		return errors.New("an output updates what is no input like it, or its parameters do not say so")
	}
	return t.Kernel.Verify()
}
