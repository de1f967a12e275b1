package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"npulab/npu/compiler"
	"npulab/npu/models"
	"npulab/sim"
)

func cyclesOf(t *testing.T, flags string) int64 {
	t.Helper()
	return decode[sim.Profile](t, succeed(t, "profile --json --board systolic "+flags)).TotalCycles
}

func TestEmittedTextsCompileAndRun(t *testing.T) {
	workspace(t)
	const run = "run --artifact net.npu --input x.npz --out y.npz"
	succeed(t, "compile --spec net.onnx --board systolic --quant w4a8 --out net.npu")
	succeed(t, run)
	want, cycles := must(os.ReadFile("y.npz")), cyclesOf(t, "--spec net.onnx --quant w4a8 --activations dynamic")
	for _, emit := range []string{"graph", "graph --board systolic", "Tiles --board systolic", "program --board systolic"} {
		contains(t, succeed(t, "compile --spec net.onnx --quant w4a8 --out net.ir --emit "+emit), "wrote net.ir.npz")
		text := string(must(os.ReadFile("net.ir")))
		write(t, "copy.txt", []byte("\ufeff# as Notepad saves it\r\n"+strings.ReplaceAll(text, "\n", "\r\n")))
		succeed(t, "compile --spec copy.txt --board systolic --verify-each --out net.npu")
		if succeed(t, run); !bytes.Equal(must(os.ReadFile("y.npz")), want) {
			t.Errorf("--emit %s: the outputs differ", emit)
		}
		write(t, "bare.txt", []byte(strings.Replace(text, "\nweights ", "\n# ", 1)))
		if with, without := cyclesOf(t, "--spec copy.txt"), cyclesOf(t, "--spec bare.txt"); with != cycles || without != cycles {
			t.Errorf("--emit %s: %d cycles, and %d with no weights; want %d", emit, with, without, cycles)
		}
	}

	fail(t, statusFailed, run+" --backend cpu_ref", "no graph for cpu_ref")
	fail(t, statusFailed, "compile --spec net.ir --backend cpu_ref --out ref.npu", "no graph for cpu_ref")
	fail(t, statusFailed, "compile --spec net.ir --board systolic --emit tiles --out up.ir", "only goes down")
	fail(t, statusFailed, "profile --spec net.ir --board xc7z020", "net.ir:4: unknown memory of xc7z020")
	fail(t, statusUsage, "profile --spec net.ir --all-boards", "needs one --board")
	fail(t, statusUsage, "profile --spec net.ir --board systolic --quant w8a8", "need a graph")
	fail(t, statusUsage, "compile --spec net.onnx --emit tile --board systolic --out t.ir", `did you mean "tiles"`)
	fail(t, statusUsage, "compile --spec net.onnx --emit tiles --out t.ir", "--board is missing")
	write(t, "p.json", []byte(succeed(t, "profile --spec net.ir --board systolic --json")))
	fail(t, statusFailed, "profile p.json --all-boards", "holds no graph")

	succeed(t, "compile --spec bare.txt --board systolic --out net.npu")
	fail(t, statusFailed, run, "timed but not run")
	write(t, "outside.txt", []byte(strings.Replace(string(must(os.ReadFile("net.ir"))), `weights "`, `weights "../`, 1)))
	fail(t, statusFailed, "compile --spec outside.txt --board systolic --out net.npu", "must be in the text's folder")
	if err := os.Remove("net.ir.npz"); err != nil {
		t.Fatal(err)
	}
	fail(t, statusFailed, "compile --spec net.ir --board systolic --out net.npu", "net.ir.npz are missing")
	if _, err := models.Load("net.ir"); err == nil || !strings.Contains(err.Error(), "it holds a program") {
		t.Errorf("loading a program as a graph: %v", err)
	}
}

func TestPassFlags(t *testing.T) {
	workspace(t)
	const model = "--spec zoo:kws"
	saved := decode[compiler.Ablation](t, succeed(t, "profile --board systolic --savings --json "+model))
	if want := cyclesOf(t, model); saved.Cycles != want {
		t.Errorf("%d cycles with all passes, want %d", saved.Cycles, want)
	}
	for _, s := range saved.Passes {
		if s.Saved != 0 && cyclesOf(t, model+" --without "+s.Pass) != saved.Cycles+s.Saved {
			t.Errorf("--without %s does not cost %d cycles", s.Pass, s.Saved)
		}
	}
	for _, command := range []string{"compile", "profile"} {
		contains(t, succeed(t, command+" --list-passes"), compiler.Passes().String())
	}
	fail(t, statusUsage, "profile --all-boards --without tile "+model, `"tile" is not a pass that can be switched off`)
}
