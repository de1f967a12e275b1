package repl_test

import (
	"strings"
	"testing"

	"npulab/repl"
)

func TestTileKernelsKnowTheirCellLines(t *testing.T) {
	s, err := repl.NewSession()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ code, want string }{
		{"func twice(t *tl.Tile) *tl.Tile {\n\treturn t.Mul(2)\n}\nx := npu.NewGraph(`g`).Input(`x`, npu.F32, 9)\nx", "f32[9]"},
		{`op := tl.Define("doubled", func(k *tl.Kernel) {
	x := k.Input("x")
	y := k.OutputLike("y", x)
	for j := range k.Loop(x.Dim(0), 4) {
		y.Store(twice(x.Load(j)), j)
	}
})
lines := ""
for _, s := range must(op.Trace(x)).Body[0].Body {
	lines += s.Line + " "
}
lines`, "cell2:5 cell1:2 cell2:5"},
		{"tl.Define(`bad`, func(k *tl.Kernel) {\n\tfor j := range k.Loop(10, 4) {\n\t\tk.Zeros(npu.F32, j).Add(k.Zeros(npu.F32, 4))\n\t}\n}).Trace(x)", "cell3:3: Add cannot broadcast"},
		{"len(lines)", "24"},
		{"tl.Define(`named`, func(k *tl.Kernel) {\n\tx := k.Input(`x`)\n\ty := k.OutputLike(`y`, x)\n\tfor part := range k.Loop(9, 4) {\n" +
			"\t\tleft, right := x.Load(part), x.Load(part)\n\t\ty.Store(left.Sub(right), part)\n\t}\n}).Trace(x)", "Sub.f32(left[:1, :1, :|part|], right["},
	} {
		shown, err := s.Run(t.Context(), repl.Cell{Code: c.code})
		got := string(shown["text/plain"])
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s\ngives %q, want %q", c.code, got, c.want)
		}
	}
}
