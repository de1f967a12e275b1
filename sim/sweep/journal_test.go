package sweep

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

func wantError(t *testing.T, err error, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func errorOf(_ *Results, err error) error { return err }

func twoPoints() Space { return Space{Boards: []string{"systolic"}, Systolic: []int{8, 16}} }

func TestAnotherSweepDoesNotReusePoints(t *testing.T) {
	dir, board := t.TempDir(), must(devices.Get("systolic"))
	before := must(Run(model(), Space{Devices: []*devices.Device{board}}, KeepIn(dir)))
	board.LaunchCycles += 1000
	if after := must(Run(model(), Space{Devices: []*devices.Device{board}}, KeepIn(dir))); after.Points[0].TotalCycles != before.Points[0].TotalCycles+1000 {
		t.Errorf("got %v after %v", after, before)
	}
}

func TestPointsOfOtherCompilerOptionsAreNeverMerged(t *testing.T) {
	dir, product := t.TempDir(), model().Outputs()[0].Value.Name()
	pin := func(m int) compiler.Option {
		return compiler.Pin(product, compiler.Mapping{Tiles: map[string]int{"m": m}})
	}
	seen := map[string]bool{}
	for i, opt := range []compiler.Option{compiler.Without("fuse"), compiler.VerifyEach(), pin(8), pin(16), compiler.KeepF32("*"), compiler.KeepF32("none")} {
		want := csvOf(t, must(Run(model(), twoPoints(), CompileWith(opt))))
		must(Run(model(), twoPoints(), CompileWith(opt), KeepIn(dir), Shard(1, 2)))
		if wantError(t, errorOf(Merge(dir)), "lacks 1 of its 2 points"); i > 0 {
			wantError(t, errorOf(Merge(dir)), ".log does not count", "option")
		}
		must(Run(model(), twoPoints(), CompileWith(opt), KeepIn(dir), Shard(2, 2)))
		if got := csvOf(t, must(Merge(dir))); got != want {
			t.Errorf("option %d: got\n%s\nwant\n%s", i, got, want)
		}
		seen[want] = true
	}
	if len(seen) < 5 {
		t.Errorf("the options gave only %d results", len(seen))
	}
}

func TestPointsOfAnEditedPassAreNeverReused(t *testing.T) {
	dir, seen := t.TempDir(), map[string]bool{}
	for _, rows := range []int{8, 64} {
		pass := CompileWith(compiler.GraphPass("mine", "", func(*npu.Graph) (*npu.Graph, error) {
			g := npu.NewGraph("net")
			g.Output("y", npu.Exp(g.Input("x", npu.F32, rows, 64)))
			return g, nil
		}))
		want := csvOf(t, must(Run(model(), twoPoints(), pass)))
		if got := csvOf(t, must(Run(model(), twoPoints(), pass, KeepIn(dir)))); got != want || csvOf(t, must(Merge(dir))) != want || seen[want] {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
		seen[want] = true
		wantError(t, errorOf(Run(model(), twoPoints(), pass, KeepIn(dir), Shard(1, 2))), "adds a pass")
	}
}

func TestAnAccuracyOfOtherWeightsOrDataIsNeverReused(t *testing.T) {
	dir, seen := t.TempDir(), map[float64]bool{}
	space := Space{Boards: []string{"systolic"}, Quant: []quant.Scheme{quant.W4A8}}
	for _, seeds := range [][2]int{{1, 2}, {3, 2}, {3, 4}} {
		g := npu.NewGraph("net")
		g.Output("embedding", npu.MatMul(g.Input("x", npu.F32, 32, 64), g.Const("w", ref.Randn(seeds[0], 64, 48))))
		data := Accuracy(npu.Feed{"x": ref.Randn(seeds[1], 32, 64)})
		want := *must(Run(g, space, data)).Points[0].Accuracy
		for _, r := range []*Results{must(Run(g, space, data, KeepIn(dir))), must(Merge(dir))} {
			if got := *r.Points[0].Accuracy; got != want || seen[want] {
				t.Errorf("seeds %v: got %v, want %v", seeds, got, want)
			}
		}
		seen[want] = true
	}
}

func TestAnUnfinishedSweepIsNotLost(t *testing.T) {
	dir, other := t.TempDir(), CompileWith(compiler.Without("fuse"))
	path := filepath.Join(dir, manifestName)
	must(Run(model(), twoPoints(), KeepIn(dir), Shard(1, 2)))
	wantError(t, errorOf(Run(model(), twoPoints(), other, KeepIn(dir), Shard(2, 2))), "holds 1 of the 2 points", "option", "new folder")

	current := string(must(os.ReadFile(path)))
	for text, want := range map[string]string{
		strings.Replace(current, `"format_version": 3`, `"format_version": 1`, 1):  "an earlier version of npulab",
		strings.Replace(current, `"format_version": 3`, `"format_version": 99`, 1): "format version 99",
		`{"my": "settings"}`: "move it away",
	} {
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		if wantError(t, errorOf(Run(model(), twoPoints(), other, KeepIn(dir), Shard(2, 2))), want); string(must(os.ReadFile(path))) != text {
			t.Errorf("it replaced %s", text)
		}
	}
}

func TestAnEarlierSweepOfTheFolderCanBeMergedAgain(t *testing.T) {
	dir := t.TempDir()
	want := csvOf(t, must(Run(model(), twoPoints(), KeepIn(dir))))
	must(Run(model(), Space{Boards: []string{"systolic"}}, KeepIn(dir)))
	if err := os.Rename(must(filepath.Glob(filepath.Join(dir, logFolder, "*.json")))[0], filepath.Join(dir, manifestName)); err != nil {
		t.Fatal(err)
	}
	if got := csvOf(t, must(Merge(dir))); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
