package memory_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/memorytest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func product(w *npu.Tensor) (*npu.Graph, npu.Feed) {
	g := npu.NewGraph("product")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 1, w.Shape()[0]), g.Const("w", w)))
	return g, npu.Feed{"x": must(npu.Zeros(npu.F32, 1, w.Shape()[0]))}
}

func simulate(g *npu.Graph, feed npu.Feed) error {
	p, err := compiler.Compile(g, must(devices.Get("systolic")))
	if err == nil {
		_, err = sim.Run(p, feed)
	}
	return err
}

const rows, columns = 4096, 2304 // large enough to be mapped

// checkpoint returns a model whose weights lie in a mapped file.
func checkpoint(t *testing.T) (path string, g *npu.Graph, feed npu.Feed) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be truncated or removed")
	}
	path = filepath.Join(t.TempDir(), "weights")
	long := time.Unix(1e9, 0)
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 4*rows*columns), os.Chtimes(path, long, long)); err != nil {
		t.Fatal(err)
	}
	g, feed = product(must(npu.FromBytes(npu.F32, must(memory.MapFile(path)), rows, columns)))
	return path, g, feed
}

func overwrite(path string, at int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte{1}, at)
	return errors.Join(err, f.Close())
}

func TestAChangedCheckpointFailsEveryUse(t *testing.T) {
	for name, change := range map[string]func(path string) error{
		"truncated": func(path string) error { return os.Truncate(path, 1000) },
		"one byte":  func(path string) error { return overwrite(path, 12345) },
		"with its old time": func(path string) error {
			before := must(os.Stat(path)).ModTime()
			time.Sleep(20 * time.Millisecond) // a tick of the file system's clock
			return errors.Join(overwrite(path, 0), os.Chtimes(path, before, before))
		},
	} {
		t.Run(name, func(t *testing.T) {
			path, g, feed := checkpoint(t)
			if err := change(path); err != nil {
				t.Fatal(err)
			}
			_, run := ref.Run(g, feed)
			_, quantize := quant.Quantize(g, quant.W8A8)
			for use, err := range map[string]error{"run": run, "quantize": quantize, "simulate": simulate(g, feed), "save": models.Save(path+".onnx", g)} {
				if err == nil || !strings.Contains(err.Error(), path+" was changed") {
					t.Errorf("%s: %v", use, err)
				}
			}
			if _, err := ref.Run(product(ref.Ones(4, 4))); err != nil {
				t.Errorf("another model: %v", err)
			}
		})
	}
}

func TestAChangeDuringARunFailsIt(t *testing.T) {
	path, _, _ := checkpoint(t)
	mark := memory.CheckMapped()
	if err := overwrite(path, 99); err != nil {
		t.Fatal(err)
	}
	if err := mark.Changed(); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
	if again := must(memory.MapFile(path)); again[99] != 1 {
		t.Error("loading again gave the old bytes")
	}
}

func TestACheckpointMayBeMovedOrReplaced(t *testing.T) {
	path, g, feed := checkpoint(t)
	if err := errors.Join(os.Chmod(path, 0o400), os.Rename(path, path+".old"), os.WriteFile(path, nil, 0o600), os.Remove(path+".old")); err != nil {
		t.Fatal(err)
	}
	if _, err := ref.Run(g, feed); err != nil {
		t.Error(err)
	}
}

func TestLibraryCallsRunOutOfMemoryWithAnError(t *testing.T) {
	if !memorytest.Limit(t, 600<<20) {
		return
	}
	outer := func(n, outputs int) (*npu.Graph, npu.Feed) {
		g := npu.NewGraph("outer")
		x := g.Input("x", npu.F32, n, 1)
		for i := range outputs {
			g.Output(string(rune('a'+i)), npu.Add(npu.Mul(x, g.Scalar(npu.F32, float64(i+2))), npu.Transpose(x, 1, 0)))
		}
		return g, npu.Feed{"x": must(npu.Zeros(npu.F32, n, 1))}
	}
	wide, sample := product(must(npu.Zeros(npu.F32, 1<<14, 8)))
	_, large := ref.Run(outer(1<<14, 1))
	_, many := ref.Run(outer(1<<11, 50))
	_, hessian := quant.Quantize(wide, quant.W4A8, quant.GPTQ(), quant.Calibrate(sample))
	for name, err := range map[string]error{"one tensor": large, "many": many, "a Hessian": hessian, "simulated memory": simulate(outer(1<<14, 1))} {
		if !errors.As(err, new(*memory.Error)) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
