package translate

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"reflect"
	"strings"

	"npulab/internal/interpreted"

	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/ssa/ssautil"

	"npulab/npu/internal/scalar"
)

// File translates a function of a Go file that imports at most package math.
func File(path, text, name string) (*scalar.Program, error) {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, path, text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	pkg, _, err := ssautil.BuildPackage(&types.Config{Importer: onlyMath{}}, fset, types.NewPackage("main", file.Name.Name), []*ast.File{file}, ssa.InstantiateGenerics)
	if err != nil {
		return nil, err
	}
	fn := pkg.Func(name)
	if fn == nil || len(fn.Blocks) == 0 {
		return nil, fmt.Errorf("%s has no function %s", path, name)
	}
	var narrow []bool
	floats := fn.Signature.Params().Len() > 0 && fn.Signature.Results().Len() > 0
	for _, tuple := range []*types.Tuple{fn.Signature.Params(), fn.Signature.Results()} {
		for v := range tuple.Variables() {
			k, _ := kindOf(v.Type())
			floats, narrow = floats && k.class == "float", append(narrow, k.bits == 32)
		}
	}
	if !floats {
		return nil, fmt.Errorf("%v: a kernel in a Go file takes and gives floats, and this is a %v", fset.Position(fn.Pos()), fn.Signature)
	}
	sources, callees := map[*ssa.Function]*interpreted.Source{}, map[*ssa.Function]func() *interpreted.Source{}
	for f := range ssautil.AllFunctions(pkg.Prog) {
		if len(f.Blocks) > 0 && interpreted.IsScalar(f.Signature) {
			sources[f] = &interpreted.Source{Fset: fset, Params: f.Params, Blocks: f.Blocks, Callees: callees}
			callees[f] = func() *interpreted.Source { return sources[f] }
		}
	}
	return translate(target{source: sources[fn]}, narrow[:len(fn.Params)], fn.Signature.Results().Len())
}

// onlyMath declares package math, so that no Go installation is needed.
type onlyMath struct{}

const mathConstants = `package math
const (
	E = 2.7182818284590452353602874713526624977572
	Pi = 3.1415926535897932384626433832795028841972
	Phi = 1.6180339887498948482045868343656381177203
	Sqrt2 = 1.4142135623730950488016887242096980785697
	SqrtE = 1.6487212707001281468486507878141635716538
	SqrtPi = 1.7724538509055160272981674833411451827975
	Ln2 = 0.6931471805599453094172321214581765680755
	Ln10 = 2.3025850929940456840179914546843642076011
	Log2E, Log10E = 1 / Ln2, 1 / Ln10
	MaxFloat32, SmallestNonzeroFloat32 = 0x1.fffffep127, 0x1p-149
	MaxFloat64, SmallestNonzeroFloat64 = 0x1.fffffffffffffp1023, 0x1p-1074
	MaxInt8, MinInt8, MaxUint8 = 1<<7 - 1, -1 << 7, 1<<8 - 1
	MaxInt16, MinInt16, MaxUint16 = 1<<15 - 1, -1 << 15, 1<<16 - 1
	MaxInt32, MinInt32, MaxUint32 = 1<<31 - 1, -1 << 31, 1<<32 - 1
	MaxInt64, MinInt64, MaxUint64 = 1<<63 - 1, -1 << 63, 1<<64 - 1
	MaxInt, MinInt = MaxInt64, MinInt64
)
`

func (onlyMath) Import(path string) (*types.Package, error) {
	if path != "math" {
		return nil, fmt.Errorf("a kernel's file can import only math; register a function that needs %s from a cell", path)
	}
	var text strings.Builder
	text.WriteString(mathConstants)
	for _, functions := range scalar.MathFunctions {
		for name, f := range functions {
			fmt.Fprintf(&text, "func %s%s\n", name, strings.TrimPrefix(reflect.TypeOf(f).String(), "func"))
		}
	}
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "math", text.String(), 0)
	if err != nil {
		return nil, err
	}
	return (&types.Config{IgnoreFuncBodies: true}).Check(path, fset, []*ast.File{file}, nil)
}
