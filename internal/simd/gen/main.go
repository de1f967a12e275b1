// Command gen writes the assembly of package simd, and its Go declarations; run it by go generate there.
// It is a module of its own so that the product does not depend on avo.
package main

import (
	"go/token"
	"go/types"
	"log"
	"os"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// asm collects the instructions of the file being generated.
var asm *build.Context

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: gen OUT.s STUBS.go")
	}
	asm = build.NewContext()
	asm.ConstraintExpr("!noasm")
	defineEdgeMask()
	quantKernel("tileW4VNNI", avx512Shapes(), vnni4)
	quantKernel("tileW8VNNI", avx512Shapes(), vnni8)
	quantKernel("tileW4AVX2", avx2Shapes(), avx2Nibbles)
	quantKernel("tileW8AVX2", avx2Shapes(), avx2Bytes)
	floatKernel("tileF32AVX512", avx512Shapes())
	floatKernel("tileF32AVX2", avx2Shapes())
	groupSums()
	widen()
	widenPanel(4)
	widenPanel(8)
	vectorKernels()
	conversionKernels()
	integerKernels()
	if err := write(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func write(assembly, stubs string) error {
	file, err := asm.Result()
	if err != nil {
		return err
	}
	file.Includes = append(file.Includes, "go_asm.h") // the offsets of tile's fields
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	config := printer.Config{Name: "internal/simd/gen", Pkg: "simd"}
	for path, p := range map[string]printer.Printer{assembly: printer.NewGoAsm(config), stubs: printer.NewStubs(config)} {
		text, err := p.Print(file)
		if err == nil {
			err = os.WriteFile(path, text, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// function starts a kernel. Its signature may point to package simd's structs, whose offsets come from go_asm.h.
func function(name, signature string) {
	simd := types.NewPackage("simd", "simd")
	for _, name := range []string{"tile", "panelTile"} {
		simd.Scope().Insert(types.NewNamed(types.NewTypeName(token.NoPos, simd, name, nil), types.NewStruct(nil, nil), nil).Obj())
	}
	parsed, err := gotypes.ParseSignatureInPackage(simd, signature)
	if err != nil {
		log.Fatal(err)
	}
	asm.Function(name)
	asm.Attributes(attr.NOSPLIT)
	asm.Pragma("noescape")
	asm.Signature(parsed)
}

func parameter(name string) reg.Register { return asm.Load(asm.Param(name), asm.GP64()) }
