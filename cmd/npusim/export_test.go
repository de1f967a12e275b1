package main

import (
	"strings"
	"testing"
)

func TestExportAndCarriers(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "leaky.go", []byte("package p\nfunc leaky(x float32) float32 { return max(x, x/4) }"))
	write(t, "net.yaml", []byte("format_version: 1\nseed: 1\ninputs: {name: x, shape: [1, 2]}\nlayers: [{type: linear, features: 4}, {type: custom, op: leaky}]"))
	const model = " --spec net.yaml --kernel leaky=leaky.go"
	contains(t, succeed(t, "carriers"+model), "Abs(f32 -> f32)", "chosen", "refused: the kernel's types are f32 -> f32")
	contains(t, succeed(t, "carriers --json"+model), `"carrier": "Abs(f32`)
	contains(t, succeed(t, "export --out net.xml"+model), "net.bin", "its carrier Abs(f32 -> f32) there, not kernel leaky")
	if files := folder(); files["net.xml"] == "" || files["net.bin"] == "" {
		t.Error("the IR is not there")
	}
	write(t, "mine.yaml", []byte(strings.Replace(succeed(t, "devices npu3720"), "Abs, op: Abs, in: [f32]", "Exp, op: Exp, in: [f32]", 1)))
	contains(t, succeed(t, "carriers --board mine.yaml"+model), "Exp(f32 -> f32)")
	contains(t, succeed(t, "export --board mine.yaml --out mine.xml"+model), "its carrier Exp(f32 -> f32)")
	contains(t, folder()["mine.xml"], `type="Exp"`)
	fail(t, statusFailed, "carriers --board systolic"+model, "no `prebuilt` unit")
	fail(t, statusUsage, "export --out net.blob"+model, ".xml")
	fail(t, statusFailed, "export --out absent/net.xml"+model, "does not exist")
}
