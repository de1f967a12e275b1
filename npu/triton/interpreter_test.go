package triton_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/npu/triton"
	"npulab/sim"
	"npulab/test/testenv"
)

var boards = []string{"ascend-a2", "ascend-950", "systolic"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// written has a script of testdata write its cases, once through Triton's compiler and once through its interpreter.
func written(t *testing.T, script string) (folder string, grids map[string][]int) {
	python := testenv.Python(t, "numpy", "torch", "triton")
	folder = t.TempDir()
	for _, interpret := range []string{"", "1"} {
		cmd := exec.Command(python, "-B", filepath.Join("testdata", script), folder)
		if cmd.Env = append(os.Environ(), "PYTHONPATH=../../python"); interpret != "" {
			cmd.Env = append(cmd.Env, "TRITON_INTERPRET=1")
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(folder, "grids.json"))), &grids); err != nil {
		t.Fatal(err)
	}
	return folder, grids
}

func TestKernelsMatchTritonsInterpreter(t *testing.T) {
	folder, grids := written(t, "cases.py")
	for name, grid := range grids {
		on := boards
		if strings.HasSuffix(name, "_in_64_bits") { // which only cpu_ref has
			on = nil
		}
		t.Run(name, func(t *testing.T) { matchInterpreter(t, filepath.Join(folder, name), grid, on) })
	}
}

func matchInterpreter(t *testing.T, stem string, grid []int, boards []string) {
	args, want := must(models.ReadArrays(stem+".args.npz")), must(models.ReadArrays(stem+".want.npz"))
	kernel, err := triton.Load(stem + ".ttir")
	if err != nil {
		t.Fatal(err)
	}
	g, feed, err := kernel.Launch(grid...).Graph(args)
	if err != nil {
		t.Fatal(err)
	}
	got, err := ref.Run(g, feed)
	if err != nil {
		t.Fatal(err)
	}
	for name, array := range want {
		if got[name] == nil {
			expectNear(t, name+", which is no output,", args[name], array)
		} else {
			expectNear(t, name, got[name], array)
		}
	}
	for _, board := range boards {
		p, err := compiler.Compile(g, must(devices.Get(board)))
		if err != nil {
			t.Errorf("%s: %v", board, err)
			continue
		}
		result, err := sim.Run(p, feed)
		if err != nil {
			t.Errorf("%s: %v", board, err)
			continue
		}
		for name, array := range got {
			if !bytes.Equal(result.Outputs[name].Bytes(), array.Bytes()) {
				t.Errorf("%s on %s differs from cpu_ref's", name, board)
			}
		}
	}
}

// expectNear allows for another order of sums, and in f16 for a rounding that this tips over.
func expectNear(t *testing.T, name string, got, want *npu.Tensor) {
	t.Helper()
	tolerance, wanted := map[npu.DType]float64{npu.F32: 2e-5, npu.F16: 2e-3}[want.DType()], want.Float64s()
	for i, x := range got.Float64s() {
		if y := wanted[i]; !(math.Abs(x-y) <= tolerance*max(1, math.Abs(y))) && x != y && !(math.IsNaN(x) && math.IsNaN(y)) {
			t.Errorf("%s has %v at element %d, and should have %v", name, x, i, y)
			return
		}
	}
}

// NPULAB_SEEDS="FIRST COUNT" picks others.
func TestRandomKernelsMatchTritonsInterpreter(t *testing.T) {
	folder, grids := written(t, "generated.py")
	for name, grid := range grids {
		t.Run(name, func(t *testing.T) { matchInterpreter(t, filepath.Join(folder, name), grid, boards[len(grid):][:1]) })
	}
}
