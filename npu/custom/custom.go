// Package custom makes operators of users' own code: Go functions and C source.
// Package tl does the same for the tile language. See docs/kernels.md.
//
// A kernel is registered under a name, which graphs, YAML specs and ONNX nodes
// of the domain npulab can then use. Registering the name again replaces it in
// the graphs that are built afterwards; earlier graphs, programs and artifacts
// keep the kernel that they have.
package custom

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/interpreted"
	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/internal/sandbox"
	"npulab/npu/internal/translate"
	"npulab/npu/internal/usercode"
)

// Option is a setting of a registration, or of [Check].
type Option func(*settings)

type settings struct {
	usercode.Settings
	ctx   context.Context
	dtype npu.DType
}

func newSettings(opts []Option) *settings {
	return lists.Configure(&settings{ctx: context.Background(), dtype: npu.F32}, opts)
}

// WithContext stops the work when ctx ends.
func WithContext(ctx context.Context) Option { return func(s *settings) { s.ctx = ctx } }

// Signature gives the kernel's operands, as in "f16, f16 -> f32". The type
// "float" stands for any float type. Axes in brackets, as in
// "f32[n], f32[n] -> f32[1]", are the last axes of the tensors, which the
// kernel then sees whole, a row at a time. The other axes broadcast.
func Signature(text string) Option { return func(s *settings) { s.Signature = text } }

// Cost declares the cycles that one lane of a unit spends on an element, in
// place of counting operations. A row costs that for each element of its longest operand.
func Cost(cycles float64) Option { return func(s *settings) { s.Cost = cycles } }

// Sample gives the values on which the kernel is tried, and its operations
// counted. They are standard normal by default.
func Sample(values *npu.Tensor) Option {
	return func(s *settings) {
		if values != nil {
			s.Sample = values.Float64s()
		}
	}
}

// Register registers a Go function. It is scalar, as func(x, y float64) float64
// with any number of float parameters and results; or it works on slices, as
// func(y, x []float32), with the outputs first. After its slices, a function
// with a [Signature] may take an int for each named axis.
//
// A cell's scalar function of arithmetic, branches, loops and math calls is
// translated, with the values that outside variables have now. Any other runs as
// it is: it needs a [Cost] to be compiled, and cannot be saved in an artifact.
func Register(name string, fn any, opts ...Option) (*npu.Kernel, error) {
	s := newSettings(opts)
	return register(usercode.Go(s.ctx, name, goFunction(fn), s.Settings))
}

func goFunction(fn any) usercode.Function {
	f := usercode.Function{Value: fn, Translate: translate.Func}
	if cell := interpreted.Find(interpreted.ValueOf(fn)); cell != nil {
		f.Isolate = cell.Isolate
	}
	return f
}

// RegisterC builds C source, and registers its function of the given name. That
// takes and gives floats, or is written with NPU_KERNEL from <npulab.h>.
func RegisterC(name, source string, opts ...Option) (*npu.Kernel, error) {
	return registerC(name, sandbox.Source{Text: source, Name: name + ".c"}, newSettings(opts))
}

// RegisterCFragment is [RegisterC] for source that starts at a line of some file, such as a cell.
// It registers the named functions, or with no names every kernel in the source.
func RegisterCFragment(ctx context.Context, source, file string, line int, names ...string) ([]*npu.Kernel, error) {
	kernels, err := usercode.C(ctx, sandbox.Source{Text: source, Name: file, Line: line}, usercode.Settings{}, names...)
	for i := 0; err == nil && i < len(kernels); i++ {
		kernels[i], err = npu.RegisterKernel(kernels[i])
	}
	return kernels, err
}

// RegisterFile registers the function of the given name in a C file, or the scalar one in a Go file.
func RegisterFile(name, path string, opts ...Option) (*npu.Kernel, error) {
	s := newSettings(opts)
	text, err := fileio.ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", name, err)
	}
	switch strings.ToLower(filepath.Ext(path)) {
	case ".c":
		return registerC(name, sandbox.Source{Text: text, Name: filepath.Base(path), Folder: filepath.Dir(path)}, s)
	case ".go":
		program, err := translate.File(filepath.Base(path), text, name)
		if err != nil {
			return nil, fmt.Errorf("kernel %s: %w", name, err)
		}
		return register(usercode.Translated(s.ctx, name, program, s.Settings))
	}
	return nil, fmt.Errorf("kernel %s: %s is neither a .c file nor a .go file", name, path)
}

func registerC(name string, source sandbox.Source, s *settings) (*npu.Kernel, error) {
	kernels, err := usercode.C(s.ctx, source, s.Settings, name)
	if err != nil {
		return nil, err
	}
	return npu.RegisterKernel(kernels[0])
}

func register(k *npu.Kernel, err error) (*npu.Kernel, error) {
	if err != nil {
		return nil, err
	}
	return npu.RegisterKernel(k)
}

// lookup returns the kernel that is registered under a name.
func lookup(name string) (*npu.Kernel, error) {
	if k := npu.LookupKernel(name); k != nil {
		return k, nil
	}
	if len(npu.KernelNames()) == 0 {
		return nil, fmt.Errorf("there is no kernel %q; none has been registered", name)
	}
	return nil, fmt.Errorf("there is no kernel %q%s", name, spell.HintOrList(name, npu.KernelNames()))
}

// Apply adds a registered kernel to its inputs' graph, and returns its first
// output. An unknown name is a fault of the graph. For the other outputs, see [npu.Kernel.ApplyAll].
func Apply(name string, in ...*npu.Value) *npu.Value {
	if k := npu.LookupKernel(name); k != nil {
		return k.Apply(in...)
	}
	for _, v := range in {
		if v != nil && v.Graph() != nil {
			return v.Graph().Apply("kernel "+name, nil, in...) // which no operator is named
		}
	}
	return nil
}
