package compiler_test

import (
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
)

func TestEachStageDisplaysAsHTML(t *testing.T) {
	g, d := npu.NewGraph("<script>"), must(devices.Get("systolic"))
	d.Name = "<script>"
	g.Output("<script>", npu.MatMul(g.Input("<script>", npu.F32, 2, 3), g.ShapeOnly("w", npu.F32, 3, 4)))
	for want, value := range map[string]interface {
		MIMEBundle() (map[string][]byte, error)
	}{
		">f32[2x4]<":          g,
		"32×32 ws array":      d,
		"<pre>routine matmul": must(compiler.Compile(g, d)),
		"Not shown: 21 nodes": stack(40, 1, 1),
		">1599<":              ref.Reshape(ref.Arange(1600), 40, 40),
	} {
		page := string(must(value.MIMEBundle())["text/html"])
		if !strings.Contains(page, want) || strings.Contains(page, "<script>") {
			t.Errorf("want %q, and no live tag, in\n%s", want, page)
		}
	}
}
