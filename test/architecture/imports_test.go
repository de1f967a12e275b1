// Package architecture tests which way imports point, and that the libraries are documented.
package architecture

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists every package, from the bottom up. A package may import only those of earlier lines.
var layers = []string{
	"internal/abort internal/callsite internal/godoc internal/interpreted internal/lists internal/progress internal/readable internal/simd internal/spell internal/version",
	"internal/memory internal/table",
	"internal/fileio",
	"internal/container",
	"internal/lex internal/strictyaml",

	"npu/internal/blocks",
	"npu",
	"npu/affine npu/devices npu/internal/branch npu/internal/graphtext npu/internal/places npu/samples",
	"npu/internal/carrier npu/layout npu/precision",
	"npu/ref npu/tile",
	"npu/fabric",
	"npu/parallel",
	"npu/internal/sandbox npu/internal/scalar npu/internal/traced",
	"npu/internal/translate npu/internal/usercode",
	"npu/custom npu/graphfile",
	"npu/quant/internal/solve",
	"npu/quant",
	"npu/models/internal/expand npu/models/internal/onnxpb",
	"npu/models/internal/reading",
	"npu/models/npy npu/models/onnx npu/models/internal/tflite npu/models/tokenizer npu/models/internal/hub npu/models/internal/safetensors",
	"npu/internal/textfile npu/models/internal/gguf npu/models/internal/onnxsave npu/models/internal/openvino npu/models/internal/spec",
	"npu/models/internal/decoder npu/models/internal/chat",
	"npu/models/internal/zoo",
	"npu/models",
	"npu/machine",
	"npu/program",
	"npu/internal/tiletext npu/timing",
	"npu/compiler/internal/elementary npu/isa/pccx npu/timing/occupancy",
	"npu/compiler/internal/fixedpoint npu/compiler/internal/lower npu/compiler/internal/rewrite",
	"npu/compiler/internal/search",
	"npu/compiler/internal/network npu/compiler/internal/tiler",
	"npu/compiler",
	"npu/internal/contest npu/internal/mlir",
	"npu/tl",
	"npu/triton",

	"sim/internal/bound",
	"sim sim/internal/csvrows",
	"sim/chips",
	"sim/llm sim/scalesim sim/vectors",
	"sim/sweep",
	"sim/calibrate",

	"viz/internal/zoom",
	"viz",

	"repl/crashmonitor repl/history repl/output repl/internal/syntax repl/internal/cell/rtype",
	"repl/capture repl/internal/cell/library",
	"repl/internal/cell/check repl/internal/cell/machine",
	"repl/internal/assist repl/internal/cell/lower repl/internal/export",
	"repl/internal/session",
	"repl repl/shell",
	"repl/notebook",
	"repl/terminal",
	"repl/internal/cell/conformance repl/internal/cell/library/gen repl/internal/export/helpers",

	"kernel/internal/jupyter kernel/internal/transport",
	"kernel",

	"cmd/internal/child cmd/internal/completion",
	"cmd/internal/npukernel cmd/internal/npurepl",
	"cmd/npukernel cmd/npurepl cmd/npusim",

	"test/cputime test/kernels test/lmtest test/memorytest test/onnxtest test/synth test/testenv",
	"test/architecture test/compat test/manual test/speed",

	"tools/deviceschema tools/quality tools/release",

	"examples/mamba",
}

// folders are the top-level ones, from the bottom up.
var folders = []string{"internal", "npu", "sim", "viz", "repl", "kernel", "cmd", "test", "tools", "examples"}

// lowestUser gives, for a heavy library, the first package of layers that may link it.
var lowestUser = map[string]string{
	"gonum.org/v1/plot":        "viz",
	"github.com/traefik/yaegi": "repl/internal/cell/library",
	"github.com/go-zeromq":     "kernel/internal/transport",
}

// mustNotLink has what the order alone does not forbid.
var mustNotLink = map[string][]string{
	"npu/ref": {"npulab/npu/layout"}, // the reference has addressing of its own
	// It takes all from the program. It does link the sandbox, which program.Load and LoadProfile need for kernels in C.
	"sim": {"npulab/npu/compiler", "npulab/npu/models", "npulab/npu/models/npy", "golang.org/x/tools/go/ssa"},
}

// layerOf returns -1 for a package that is not listed.
func layerOf(dir string) int {
	if strings.HasPrefix(dir, "repl/internal/cell/library/shims/") { // source for cells, which nothing links
		dir = "repl/internal/cell/library"
	}
	return slices.IndexFunc(layers, func(line string) bool { return slices.Contains(strings.Fields(line), dir) })
}

// linked maps each package's folder to the paths of all that it imports, directly or not.
func linked(t *testing.T) map[string][]string {
	listed, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "npulab/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(listed)) {
		paths := strings.Fields(line)
		all[strings.TrimPrefix(paths[0], "npulab/")] = paths[1:]
	}
	return all
}

func TestImportsPointDown(t *testing.T) {
	for dir, paths := range linked(t) {
		layer := layerOf(dir)
		if layer < 0 {
			t.Errorf("%s needs a place in layers", dir)
			continue
		}
		for _, path := range paths {
			imported, ours := strings.CutPrefix(path, "npulab/")
			wrong := ours && layerOf(imported) >= layer
			for library, user := range lowestUser {
				wrong = wrong || strings.HasPrefix(path, library) && layer < layerOf(user)
			}
			if wrong || slices.Contains(mustNotLink[dir], path) {
				t.Errorf("%s must not depend on %s", dir, path)
			}
		}
	}
}

// With the test above, this shows that no top-level folder imports one above it.
func TestLayersFollowTheFolders(t *testing.T) {
	packages, reached := linked(t), 0
	for _, dir := range strings.Fields(strings.Join(layers, " ")) {
		if _, ok := packages[dir]; !ok {
			t.Errorf("layers lists %s, which is no package", dir)
		}
		top, _, _ := strings.Cut(dir, "/")
		rank := slices.Index(folders, top)
		if rank < reached {
			t.Errorf("%s is listed above packages of %s", dir, folders[reached])
		}
		reached = max(reached, rank)
	}
}

func TestNoTestsAreEmbedded(t *testing.T) {
	listed, err := exec.Command("go", "list", "-deps", "-f", `{{join .EmbedFiles "\n"}}`, "npulab/cmd/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq(string(listed)) {
		if strings.HasSuffix(name, "_test.go") || strings.Contains(name, "testdata/") {
			t.Errorf("a command embeds %s", name)
		}
	}
}

func TestTheManualNamesEveryPackage(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for dir := range strings.FieldsSeq(strings.Join(layers, " ")) {
		if !strings.Contains(string(page), "`"+dir+"`") {
			t.Errorf("docs/architecture.md does not name %s", dir)
		}
	}
}
