// Command gen writes the assembly of package simd; run it by go generate there.
// It is a module of its own so that the product does not depend on avo.
//
// The Go declarations in simd's *_amd64.go files say what each function does.
package main

import (
	"log"
	"os"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
)

// asm collects the instructions of the file being generated.
var asm *build.Context

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gen OUT.s")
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
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(path string) error {
	file, err := asm.Result()
	if err != nil {
		return err
	}
	file.Includes = append(file.Includes, "go_asm.h") // the offsets of tile's fields
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	text, err := printer.NewGoAsm(printer.Config{Name: "internal/simd/gen"}).Print(file)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}
