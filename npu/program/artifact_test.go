package program_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"npulab/internal/container"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/onnxtest"
)

func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// compileNet compiles a network that pads with an infinity, and has weights that the compiler repacks.
func compileNet(board string, shapesOnly bool) *program.Program {
	g := npu.NewGraph("net")
	weight := func(name string, shape ...int) *npu.Value {
		if shapesOnly {
			return g.ShapeOnly(name, npu.F32, shape...)
		}
		return g.Const(name, ref.Randn(len(name), shape...))
	}
	y := npu.Conv(g.Input("x", npu.F32, 1, 2, 5, 5), weight("filter", 3, 2, 3, 3), weight("bias", 3), npu.Window{})
	y = npu.MaxPool(y, []int{2, 2}, npu.Window{Pads: []int{1, 1, 0, 0}})
	g.Output("y", npu.Softmax(npu.MatMul(npu.Reshape(y, 1, -1), weight("w", 27, 5)), -1))
	return ok(compiler.Compile(ok(quant.Quantize(g, quant.W4A8, quant.Dynamic())), ok(devices.Get(board))))
}

var netFeed = npu.Feed{"x": ref.Randn(9, 1, 2, 5, 5)}

func saved(t testing.TB, p *program.Program) (path string, data []byte) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "net.npu")
	if err := p.Save(path); err != nil {
		t.Fatal(err)
	}
	return path, ok(os.ReadFile(path))
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want one line with %q", err, words)
	}
}

func TestLoadedProgramIsTheSavedOne(t *testing.T) {
	for _, board := range devices.Names() {
		p := compileNet(board, false)
		path, data := saved(t, p)
		back := ok(program.Load(path))
		if back.String() != p.String() || back.Graph.String() != p.Graph.String() || back.Model.String() != p.Model.String() || back.Device.String() != p.Device.String() {
			t.Errorf("%s: the text changed:\n%v\nwas\n%v", board, back, p)
		}
		got, want := ok(sim.Run(back, netFeed)), ok(sim.Run(p, netFeed))
		for _, outputs := range []npu.Feed{got.Outputs, ok(ref.Run(back.Graph, netFeed))} {
			if !ref.Compare(outputs["y"], want.Outputs["y"]).Identical {
				t.Errorf("%s: got %v, want %v", board, outputs["y"], want.Outputs["y"])
			}
		}
		if got.Profile.TotalCycles != want.Profile.TotalCycles {
			t.Errorf("%s: %d cycles, want %d", board, got.Profile.TotalCycles, want.Profile.TotalCycles)
		}
		for _, same := range []*program.Program{back, compileNet(board, false)} {
			if _, again := saved(t, same); !bytes.Equal(again, data) {
				t.Errorf("%s: the same program gave other bytes", board)
			}
		}
	}
}

func TestShapesOnlyArtifactIsTimedButNotRun(t *testing.T) {
	path, _ := saved(t, compileNet("systolic", true))
	p := ok(program.Load(path))
	if got, want := ok(sim.Time(p)).TotalCycles, ok(sim.Time(compileNet("systolic", false))).TotalCycles; got != want {
		t.Errorf("%d cycles, want %d", got, want)
	}
	_, err := sim.Run(p, netFeed)
	wantError(t, err, "timed but not run")
}

func TestArtifactWithNoBoard(t *testing.T) {
	g, path := compileNet("systolic", false).Model, filepath.Join(t.TempDir(), "ref.npu")
	if err := (&program.Artifact{Backend: program.CPURef, Graph: g}).Save(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	a := ok(program.LoadArtifact(path))
	if a.Backend != program.CPURef || a.Program != nil || !ref.Compare(ok(ref.Run(a.Graph, netFeed))["y"], ok(ref.Run(g, netFeed))["y"]).Identical {
		t.Errorf("got %+v", a)
	}
	_, err := program.Load(path)
	wantError(t, err, "--board")
}

func TestFailedSaveLeavesTheOldFile(t *testing.T) {
	p := compileNet("systolic", false)
	path, data := saved(t, p)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if err := (&program.Artifact{Backend: program.CPURef, Program: p}).Save(stopped, path); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	p.Device.Memories["dram"].Size = 64
	wantError(t, p.Save(path), "does not fit")
	wantError(t, (*program.Program)(nil).Save(path), "nil")
	if !bytes.Equal(ok(os.ReadFile(path)), data) || len(ok(os.ReadDir(filepath.Dir(path)))) != 1 {
		t.Error("the folder changed")
	}
}

func loadBytes(t *testing.T, data []byte) (*program.Program, error) {
	return program.Load(onnxtest.WriteFile(t, "bad.npu", data))
}

func TestBadFilesAreRefused(t *testing.T) {
	_, good := saved(t, compileNet("systolic", false))
	patched := func(at int, with []byte) []byte { return slices.Concat(good[:at], with, good[at+len(with):]) }
	size := func(n uint64) []byte { return patched(16, binary.LittleEndian.AppendUint64(nil, n)) }
	for want, data := range map[string][]byte{
		"empty":                  nil,
		"not an npulab artifact": onnxtest.MLP().Bytes(),
		"Git LFS":                []byte(onnxtest.LFSPointer),
		"cut short after 5":      good[:5],
		"cut short: it has 999":  good[:999],
		"goes on past":           slices.Concat(good, []byte("\n")),
		"checksum":               patched(40, []byte{^good[40]}),
		"format version 8":       patched(8, []byte{8}),
		"of its 34359738368":     size(32 << 30),
		"over the limit":         size(1 << 63),
	} {
		_, err := loadBytes(t, data)
		wantError(t, err, want)
		wantError(t, err, "bad.npu: ")
	}
}

// seal returns a file whose framing is right, around a manifest that may not be.
func seal(weights [][]byte, manifest []byte) []byte {
	var b container.Builder
	for _, blob := range weights {
		b.Add(blob)
	}
	var file bytes.Buffer
	if err := b.Write(context.Background(), &file, 1, manifest); err != nil {
		panic(err)
	}
	return file.Bytes()
}

func unseal(t testing.TB, board string) (weights [][]byte, manifest []byte) {
	_, data := saved(t, compileNet(board, false))
	blobs, _, err := container.Read(bytes.NewReader(data), -1, 7)
	if err != nil {
		t.Fatal(err)
	}
	return blobs[:len(blobs)-1], blobs[len(blobs)-1]
}

func TestLoadingChecksTheProgram(t *testing.T) {
	weights, manifest := unseal(t, "systolic")
	for _, c := range []struct{ pattern, with, want string }{
		{`\{"kind":"wait"[^{}]*\},`, ``, "race"},
		{`size: 16GiB`, `size: 64B`, "does not fit"},
		{`"npu_sim"`, `"gpu"`, `back end "gpu"`},
		{`"inputs":\[\{"name":"x"`, `"inputs":[{"name":"z"`, "its graph's inputs"},
		{`"constants":\[\{"tensor":\d+`, `"constants":[{"tensor":9999`, "does not exist"},
		{`("tensor":\d+,"blob":)\d+`, `${1}9999`, "not in the file"},
		{`"len":\d+`, `"len":999999999999999999`, "damaged"},
		{`"routines":\[`, `"routines":[null,`, "routine 0 is missing"},
		{`"model":`, `"other":`, "graph is missing"},
		{`"program":`, `"other":`, "nil"},
	} {
		_, err := loadBytes(t, seal(weights, regexp.MustCompile(c.pattern).ReplaceAll(manifest, []byte(c.with))))
		wantError(t, err, c.want)
	}
}

// FuzzLoad changes the manifest behind a right checksum: it writes a number over
// one of the manifest's, and splices text in. Package container fuzzes the framing.
func FuzzLoad(f *testing.F) {
	weights, manifest := unseal(f, "xc7z020")
	numbers := regexp.MustCompile(`-?\d+`).FindAllIndex(manifest, -1)
	path := filepath.Join(f.TempDir(), "fuzz.npu")
	for i := 0; i < len(numbers); i += 31 {
		f.Add(uint16(i), []string{"0", "-1", "3", "4611686018427387904", "null"}[i%5], uint8(0))
	}
	f.Fuzz(func(t *testing.T, which uint16, text string, cut uint8) {
		at := numbers[int(which)%len(numbers)]
		changed := slices.Concat(manifest[:at[0]], []byte(text), manifest[min(at[1]+int(cut), len(manifest)):])
		if err := os.WriteFile(path, seal(weights, changed), 0o666); err != nil {
			t.Fatal(err)
		}
		if p, err := program.Load(path); err == nil && (p.Check() != nil || p.String() == "") {
			t.Error("a faulty program was loaded")
		}
	})
}

// ONNX does not require names to be UTF-8.
func TestPortsMayHaveAnyBytesInTheirNames(t *testing.T) {
	g := npu.NewGraph("bytes")
	g.Output("y\xff", npu.ReLU(g.Input("x\xfe", npu.F32, 4)))
	path := filepath.Join(t.TempDir(), "bytes.npu")
	d, _ := devices.Get("systolic")
	p, err := compiler.Compile(g, d)
	if err == nil {
		err = p.Save(path)
	}
	if err == nil {
		p, err = program.Load(path)
	}
	if err != nil {
		t.Fatal(err)
	}
	if p.Inputs[0].Name != "x\xfe" || p.Outputs[0].Name != "y\xff" {
		t.Errorf("got the ports %q and %q", p.Inputs[0].Name, p.Outputs[0].Name)
	}
}
