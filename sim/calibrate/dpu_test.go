package calibrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
)

func TestTheDPURunsResNet18(t *testing.T) {
	const file = root + "examples/dpu-b4096.yaml"
	if lines := strings.Count(must(devices.Source(file)), "\n"); lines >= 80 {
		t.Errorf("the device takes %d lines", lines)
	}
	seeded := filepath.Join(t.TempDir(), "resnet18.yaml")
	must(0, os.WriteFile(seeded, append(must(os.ReadFile(root+"npu/models/internal/zoo/specs/resnet18.yaml")), "seed: 1\n"...), 0o666))
	g, feed := must(models.Load(seeded)), npu.Feed{"image": ref.Randn(1, 1, 3, 224, 224)}
	q := must(quant.Quantize(g, quant.W8A8, quant.Calibrate(feed), quant.IntegerActivations()))
	result := must(sim.Run(must(compiler.Compile(q, must(devices.Get(file)))), feed))
	got := result.Outputs["output"]
	if c := ref.Compare(got, must(ref.Run(q, feed))["output"]); c.MaxAbs != 0 {
		t.Errorf("against cpu_ref: %v", c)
	}
	if c := ref.Compare(got, must(ref.Run(g, feed))["output"]); c.Cosine < 0.999 {
		t.Errorf("against floats: %v", c)
	}
	for _, op := range result.Profile.Ops {
		if op.HostReason != "" {
			t.Errorf("%s ran on the host: %s", op.Name, op.HostReason)
		}
	}
}
