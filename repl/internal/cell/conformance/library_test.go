package conformance

import (
	"context"
	"fmt"
	"go/types"
	"regexp"
	"strings"
	"testing"

	"npulab/repl"
	"npulab/repl/internal/cell/library"
)

// TestEverySymbolBinds uses each function, variable and type that cells can
// import. That checks the export data against what is linked in.
func TestEverySymbolBinds(t *testing.T) {
	for _, path := range library.Paths() {
		t.Run(path, func(t *testing.T) {
			pkg, err := library.New().Import(path)
			if err != nil {
				t.Fatal(err)
			}
			run(t, newSession(t), fmt.Sprintf("import p %q\nfunc never(use func(any)) {\n%s}", path, usesOf(pkg)))
		})
	}
}

func usesOf(pkg *types.Package) (code string) {
	for _, name := range pkg.Scope().Names() {
		obj := pkg.Scope().Lookup(name)
		generic, _ := obj.Type().(interface{ TypeParams() *types.TypeParamList })
		_, isVar := obj.(*types.Var)
		if !obj.Exported() || generic != nil && generic.TypeParams() != nil && !isVar || describesTheStack.MatchString(pkg.Name()+"."+name) {
			continue
		}
		switch obj.(type) {
		case *types.Func, *types.Var:
			code += "use(p." + name + ")\n"
		case *types.TypeName:
			if iface, ok := obj.Type().Underlying().(*types.Interface); ok && !iface.IsMethodSet() {
				continue
			}
			code += "use(new(p." + name + "))\n"
			for m := range types.NewMethodSet(types.NewPointer(obj.Type())).Methods() {
				if m.Obj().Exported() {
					code += "use((*p." + name + ")." + m.Obj().Name() + ")\n"
				}
			}
		}
	}
	return code
}

var describesTheStack = regexp.MustCompile(`^(runtime|debug)\.(Caller|FuncForPC|Breakpoint|\w*Stack$)`)

const designExample = `g := npu.NewGraph("mlp")
x := g.Input("x", npu.F32, 8, 256)
w := g.Const("w", ref.Randn(1, 256, 64))
g.Output("y", npu.GELU(npu.MatMul(x, w)))
feed := npu.Feed{"x": ref.Randn(2, 8, 256)}
want := must(ref.Run(g, feed))
q := must(quant.Quantize(g, quant.W4A8))
p := must(compiler.Compile(q, must(devices.Get("pccx-v002"))))
r := must(sim.Run(p, feed))
ref.Compare(r.Outputs["y"], want["y"])
viz.Timeline(r.Profile)
viz.Roofline(r.Profile)`

func TestComparisonAndBothPlotsAreShown(t *testing.T) {
	var shown []repl.Bundle
	last, err := newSession(t).Run(t.Context(), repl.Cell{Code: designExample, Display: func(b repl.Bundle) { shown = append(shown, b) }})
	if shown = append(shown, last); err != nil || len(shown) != 3 {
		t.Fatalf("%d displays, error %v", len(shown), err)
	}
	if !strings.Contains(string(shown[0]["text/plain"]), "cosine") {
		t.Errorf("the first display is %q", shown[0]["text/plain"])
	}
	for _, plot := range shown[1:] {
		if plot["image/png"] == nil && plot["image/svg+xml"] == nil {
			t.Errorf("%q has no image", plot["text/plain"])
		}
	}
}

// A deferred call still runs after an interrupt, and finds the context cancelled.
func TestProjectCallsGetTheCellsContext(t *testing.T) {
	s := newSession(t)
	run(t, s, designExample+"\nerrs := make(chan error, 1); func keep[T any](_ T, err error) { errs <- err }")
	for _, call := range []string{
		`ref.Run(g, feed)`, `quant.Quantize(g, quant.W4A8)`, `compiler.Compile(q, must(devices.Get("pccx-v002")))`, `sim.Run(p, feed)`, `sim.Time(p)`,
	} {
		interrupt(t, s, "defer func() { keep("+call+") }(); select {}")
		if got := run(t, s, `<-errs`); !strings.Contains(got, context.Canceled.Error()) {
			t.Errorf("%s gives %s", call, got)
		}
	}
}
