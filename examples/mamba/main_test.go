package main

import (
	"errors"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/custom"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

func TestTheBlockMatchesTransformers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "block.npz")
	if out, err := exec.Command(testenv.Python(t, "torch", "transformers"), "block.py", path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if _, err := custom.RegisterC("same", "float same(float x) { return x; }"); err != nil {
		testenv.Missing(t, "%v", err)
	}
	arrays, unread := models.ReadArrays(path)
	g, err := block(arrays)
	if err := errors.Join(unread, err); err != nil {
		t.Fatal(err)
	}
	exact, refused := ref.Run(g, npu.Feed{"x": arrays["x"]})
	simulated, failed := run(path, io.Discard)
	report, err := custom.Carriers(g)
	if err := errors.Join(refused, failed, err, models.Save(filepath.Join(t.TempDir(), "block.xml"), g)); err != nil {
		t.Fatal(err)
	}
	// The device's products are in FP16.
	for least, y := range map[float64]*npu.Tensor{115: exact["y"], 50: simulated} {
		c := ref.Compare(y, arrays["y"])
		if t.Logf("%.0f dB", c.SQNR); !(c.SQNR > least) {
			t.Errorf("want %v dB:\n%v", least, c)
		}
	}
	used := map[string]bool{}
	for _, n := range report.Nodes {
		used[n.Carrier] = true
	}
	want := []string{"Maximum(f32, f32 scalar -> f32)", "Subtract(f32, f32 -> f32)", "Subtract(f32, f32 row -> f32)"}
	if got := slices.Sorted(maps.Keys(used)); !slices.Equal(got, want) {
		t.Errorf("the carriers are %q, want %q", got, want)
	}
}
