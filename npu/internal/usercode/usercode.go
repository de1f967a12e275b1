// Package usercode makes operators of users' C and Go, and makes them again from files.
package usercode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"npulab/internal/version"
	"npulab/npu"
	"npulab/npu/internal/sandbox"
	"npulab/npu/internal/scalar"
	"npulab/npu/layout"
)

// The forms of kernel.
const (
	FormC          = "C"
	FormTranslated = "Go, translated"
	FormAsIs       = "Go, run as it is"
)

// formatVersion 2 added the checked build of C. Code without one is still written as version 1.
const formatVersion = 2

// definition is a kernel's Code.
type definition struct {
	Version   int    `json:"version"`
	Signature string `json:"signature"`
	// Cost is declared. If it is zero, operations are counted on the Sample, or on one of ours.
	Cost   float64         `json:"cost,omitempty"`
	Sample []layout.Number `json:"sample,omitempty"`

	C       *sandbox.Code   `json:"c,omitempty"`
	Program *scalar.Program `json:"program,omitempty"`
	// Of a function that runs as it is: why, and a text that tells it from every other.
	Untranslated string `json:"untranslated,omitempty"`
	Identity     string `json:"identity,omitempty"`
}

// Settings are what a user may say about a kernel.
type Settings struct {
	Signature string
	Cost      float64
	Sample    []float64
}

func (s Settings) definition(signature string) definition {
	d := definition{Version: 1, Signature: signature, Cost: s.Cost}
	n := min(len(s.Sample), sampleSize)
	for i := range n {
		d.Sample = append(d.Sample, layout.Number(s.Sample[i*len(s.Sample)/n]))
	}
	return d
}

// batch is some rows of each operand. An element-wise kernel gets one row of its elements.
type batch struct {
	rows              int
	in                [][]float64
	inShape, outShape []npu.Shape
	// Output number output goes to out.
	output int
	out    []float64
	// counts, if not nil, takes the operations that are executed.
	counts map[string]float64
}

// code runs a batch.
type code func(ctx context.Context, b *batch) error

// kernel is an npu.Kernel's workings.
type kernel struct {
	*npu.Kernel
	definition
	code code

	mu    sync.Mutex
	costs map[string]npu.Work // by the shapes of the rows
}

// Decode makes a kernel of any of the forms from its Code again.
func Decode(name string, text []byte) (*npu.Kernel, error) {
	var d definition
	malformed := json.Unmarshal(text, &d)
	if err := cmp.Or(version.CheckFormat("its code", d.Version, formatVersion), malformed); err != nil {
		return nil, blame(name, err)
	}
	if d.Version < 1 {
		return nil, blame(name, errors.New("its code has no version"))
	}
	k, err := build(name, d, nil)
	if err != nil {
		return nil, blame(name, err)
	}
	k.Code = text
	return k.Kernel, nil
}

func blame(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("kernel %s: %w", name, err)
}

// build takes the function too, if that is to run as it is.
func build(name string, d definition, fn *function) (k *kernel, err error) {
	k = &kernel{Kernel: &npu.Kernel{Name: name}, definition: d, costs: map[string]npu.Work{}}
	if !(d.Cost >= 0) || math.IsInf(d.Cost, 0) {
		return nil, fmt.Errorf("its cost must be a positive number of cycles, not %v", d.Cost)
	}
	if k.In, k.Out, err = parseSignature(d.Signature); err != nil {
		return nil, err
	}
	switch {
	case d.C != nil:
		k.Form, err = FormC, k.loadC()
	case d.Program != nil:
		k.Form, err = FormTranslated, k.loadProgram()
	default:
		k.Form, err = FormAsIs, k.loadFunction(fn)
	}
	if err != nil {
		return nil, err
	}
	k.Run, k.Work = k.run, k.work
	if k.Code, err = json.Marshal(d); err == nil && d.C != nil && d.C.Checked != nil {
		// The checks change no result, and IR texts name a kernel by its digest.
		d.Version, d.C = 1, &sandbox.Code{Wasm: d.C.Wasm, Lines: d.C.Lines}
		k.Unchecked, err = json.Marshal(d)
	}
	return k, err
}

// define builds a new kernel, and tries it.
func define(ctx context.Context, name string, d definition, fn *function) (*npu.Kernel, error) {
	k, err := build(name, d, fn)
	if err == nil && k.Elementwise() {
		err = k.try(ctx)
	}
	if err != nil {
		return nil, blame(name, err)
	}
	return k.Kernel, nil
}

func (k *kernel) run(ctx context.Context, output int, out []float64, in [][]float64, rows []npu.Shape) error {
	return blame(k.Name, k.evaluate(ctx, output, out, in, rows, nil))
}

func (k *kernel) evaluate(ctx context.Context, output int, out []float64, in [][]float64, rows []npu.Shape, counts map[string]float64) (err error) {
	b := &batch{in: in, inShape: rows, output: output, out: out, counts: counts}
	if !k.Elementwise() {
		if b.outShape, err = k.OutputRows(rows); err != nil {
			return err
		}
		b.rows = len(out) / b.outShape[output].Len()
		return k.code(ctx, b)
	}
	b.rows, b.in = 1, make([][]float64, len(in))
	for first := 0; first < len(out) && err == nil; first += sandbox.Chunk {
		shape := npu.Shape{min(sandbox.Chunk, len(out)-first)}
		b.inShape, b.outShape = slices.Repeat([]npu.Shape{shape}, len(k.In)), slices.Repeat([]npu.Shape{shape}, len(k.Out))
		for i := range in {
			b.in[i] = in[i][first:][:shape[0]]
		}
		b.out = out[first:][:shape[0]]
		if err = ctx.Err(); err == nil {
			err = k.code(ctx, b)
		}
	}
	return err
}

// needScalars checks the signature against a function of single elements.
func (k *kernel) needScalars(inputs, outputs int) error {
	if !k.Elementwise() {
		return errors.New("a function of single numbers cannot have axes in its signature")
	}
	if len(k.In) != inputs || len(k.Out) != outputs {
		return fmt.Errorf("its function takes %d numbers and gives %d, but its signature is %q", inputs, outputs, k.definition.Signature)
	}
	return nil
}
