package npulab_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const driven = "sim npu/compiler npu/models npu/quant"

// mayImport gives, for each package outside internal, those that it may depend on,
// besides what they may. Going through an internal package makes no difference.
var mayImport = map[string]string{
	"npu":                  "",
	"npu/ref":              "npu",
	"npu/devices":          "npu",
	"npu/tile":             "npu",
	"npu/models/tokenizer": "",
	"npu/models/npy":       "npu/ref",
	"npu/models/onnx":      "npu/ref",
	"npu/models":           "npu/models/npy npu/models/onnx npu/models/tokenizer",
	"npu/quant":            "npu/ref",
	"npu/custom":           "npu/ref npu/tile",
	"npu/program":          "npu/devices npu/tile",
	"npu/timing":           "npu/program",
	"npu/isa/pccx":         "npu/timing npu/models/npy",
	"npu/compiler":         "npu/timing npu/models/npy",
	"npu/tl":               "npu/compiler",
	"sim":                  "npu/timing npu/ref", // the reference only judges a run that came near a limit, and gives no values
	"sim/calibrate":        driven,
	"sim/llm":              driven,
	"sim/scalesim":         driven,
	"sim/sweep":            driven,
	"viz":                  "sim/calibrate sim/llm sim/scalesim sim/sweep npu/custom npu/isa/pccx npu/tl",
	"repl":                 "viz",
	"kernel":               "repl",
	"cmd/npusim":           "viz",
	"cmd/npurepl":          "repl",
	"cmd/npukernel":        "kernel",
}

// onlyFor keeps other dependencies, by prefix, to some packages and those above them.
var onlyFor = map[string]string{
	"github.com/traefik/yaegi": "repl",
	"github.com/go-zeromq":     "kernel",
	"gonum.org/v1/plot":        "viz",
}

// mustAvoid keeps the reference's addressing its own, and the hot loops at the bottom.
var mustAvoid = map[string]string{"npu/ref": "npulab/internal/layout", "internal/simd": "npulab/"}

func reaches(from, to string) bool {
	return from == to || slices.ContainsFunc(strings.Fields(mayImport[from]), func(next string) bool { return reaches(next, to) })
}

// ours returns a package's folder, if it is of this module and outside internal.
func ours(path string) (dir string, ok bool) {
	dir, ok = strings.CutPrefix(path, "npulab/")
	return dir, ok && !strings.Contains(path, "/internal/")
}

func TestDependenciesPointOneWay(t *testing.T) {
	listed, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listed)) {
		paths := strings.Fields(line)
		from, public := ours(paths[0])
		if _, ok := mayImport[from]; public && !ok {
			t.Errorf("%s needs a row in mayImport", from)
			continue
		}
		for _, path := range paths[1:] {
			to, ruled := ours(path)
			for prefix, first := range onlyFor {
				if strings.HasPrefix(path, prefix) {
					to, ruled = first, true
				}
			}
			if avoided, ok := mustAvoid[from]; ok && strings.HasPrefix(path, avoided) || public && ruled && !reaches(from, to) {
				t.Errorf("%s must not depend on %s", from, path)
			}
		}
	}
}
