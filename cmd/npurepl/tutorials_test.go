package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"image"
	"image/png"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"npulab/repl/notebook"
	"npulab/test/testenv"
)

var update = flag.Bool("update", false, "store the tutorials' outputs anew")

const (
	tutorials        = "../../notebooks"
	maxTutorialBytes = 3_000_000
	// shadeTolerance is out of 65,535. Processors with a fused multiply-add shade a plot's edges a little differently.
	shadeTolerance = 4096
)

// document is a notebook, as far as its outputs go.
type document struct {
	Cells []struct {
		Source  lines
		Outputs []struct {
			Name string
			Text lines
			Data map[string]lines
		}
	}
}

// lines is nbformat's text: a string, or a list of them.
type lines string

func (l *lines) UnmarshalJSON(data []byte) error {
	var list []string
	if json.Unmarshal(data, &list) != nil {
		return json.Unmarshal(data, (*string)(l))
	}
	*l = lines(strings.Join(list, ""))
	return nil
}

// TestTutorials runs each notebook, checks the conclusions that its prose draws, and compares its outputs with the stored ones.
func TestTutorials(t *testing.T) {
	conclusions, err := txtar.ParseFile(filepath.Join(tutorials, "testdata", "conclusions.txtar"))
	if err != nil {
		t.Fatal(err)
	}
	if paths, _ := filepath.Glob(filepath.Join(tutorials, "*.ipynb")); len(paths)-2 != len(conclusions.Files) { // npusim tests the two in Python
		t.Errorf("there are %d tutorials in Go, and conclusions for %d", len(paths)-2, len(conclusions.Files))
	}
	for _, file := range conclusions.Files {
		t.Run(strings.TrimSuffix(file.Name, ".ipynb"), func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(tutorials, file.Name)
			stored, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			fresh := runTutorial(t, stored, string(file.Data))
			if len(fresh) > maxTutorialBytes || !bytes.Contains(fresh, []byte(`"image/png"`)) {
				t.Errorf("it has %d bytes; it must have at most %d, and a plot", len(fresh), maxTutorialBytes)
			}
			if *update {
				if err := os.WriteFile(path, fresh, 0o666); err != nil {
					t.Fatal(err)
				}
			} else if difference := firstDifference(t, stored, fresh); difference != "" {
				t.Errorf("%s\nIf that is right, run: go test ./cmd/npurepl -run Tutorials -update", difference)
			}
		})
	}
}

// runTutorial returns the notebook with fresh outputs. Each line of conclusions is a condition that must then hold.
func runTutorial(t *testing.T, stored []byte, conclusions string) []byte {
	dir, env := workspace(t)
	if err := os.CopyFS(filepath.Join(dir, "data"), os.DirFS(filepath.Join(tutorials, "data"))); err != nil {
		t.Fatal(err)
	}
	const outdated = "no longer true: "
	var checks strings.Builder
	for line := range strings.Lines(conclusions) {
		if condition, prose, _ := strings.Cut(strings.TrimSpace(line), " // "); condition != "" {
			fmt.Fprintf(&checks, "if !(%s) { fmt.Println(%q) }\n", condition, outdated+prose+" ("+condition+")")
		}
	}
	path := filepath.Join(dir, "tutorial.ipynb")
	withChecks := editCells(t, stored, func(cells []any) []any {
		return append(cells, map[string]any{"cell_type": "code", "source": checks.String()})
	})
	if err := os.WriteFile(path, withChecks, 0o666); err != nil {
		t.Fatal(err)
	}
	run := exec.Command("sh", "-c", "npurepl tutorial.ipynb --out tutorial.ipynb")
	run.Dir, run.Env = dir, env
	if !*update { // outputs must not depend on the number of threads
		run.Env = append(env, fmt.Sprint("GOMAXPROCS=", runtime.GOMAXPROCS(0)+1))
	}
	var errors strings.Builder
	run.Stderr = &errors
	printed, err := run.Output()
	if strings.Contains(errors.String(), "needs clang") {
		testenv.Missing(t, "%s", &errors)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, &errors)
	}
	if at := bytes.Index(printed, []byte(outdated)); at >= 0 {
		t.Errorf("the prose needs another look:\n%s", printed[at:])
	}
	ran, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return editCells(t, ran, func(cells []any) []any { return cells[:len(cells)-1] })
}

func editCells(t *testing.T, data []byte, edit func([]any) []any) []byte {
	t.Helper()
	var fields map[string]any
	if err := json.Unmarshal(data, &fields); err != nil {
		t.Fatal(err)
	}
	cells, _ := fields["cells"].([]any)
	fields["cells"] = edit(cells)
	edited, _ := json.Marshal(fields)
	nb, err := notebook.Parse(string(edited))
	var text bytes.Buffer
	if err == nil {
		err = nb.Write(&text)
	}
	if err != nil {
		t.Fatal(err)
	}
	return text.Bytes()
}

// firstDifference is empty if two runs of one notebook have the same outputs.
func firstDifference(t *testing.T, stored, fresh []byte) string {
	var was, is document
	for d, data := range map[*document][]byte{&was: stored, &is: fresh} {
		if err := json.Unmarshal(data, d); err != nil {
			t.Fatal(err)
		}
	}
	for i, cell := range is.Cells {
		first, _, _ := strings.Cut(string(cell.Source), "\n")
		place, old := fmt.Sprintf("cell %d (%s)", i+1, first), was.Cells[i].Outputs
		if len(old) != len(cell.Outputs) {
			return fmt.Sprintf("%s had %d outputs, and has %d", place, len(old), len(cell.Outputs))
		}
		for j, output := range cell.Outputs {
			if output.Name != old[j].Name || len(output.Data) != len(old[j].Data) {
				return place + " has another kind of output"
			}
			if output.Text != old[j].Text {
				return place + " prints" + changedLine(old[j].Text, output.Text)
			}
			for _, mime := range slices.Backward(slices.Sorted(maps.Keys(output.Data))) { // plain text says it best
				switch a, b := old[j].Data[mime], output.Data[mime]; {
				case a == b:
				case mime != "image/png":
					return place + " shows, as " + mime + "," + changedLine(a, b)
				case !looksAlike(decodePNG(t, a), decodePNG(t, b)):
					return place + " draws another picture"
				}
			}
		}
	}
	return ""
}

func changedLine(was, is lines) string {
	a, b := strings.Split(string(was), "\n"), strings.Split(string(is), "\n")
	i := 0
	for i < min(len(a), len(b))-1 && a[i] == b[i] {
		i++
	}
	return fmt.Sprintf("\n\t%.200s\nin place of\n\t%.200s", b[i], a[i])
}

func decodePNG(t *testing.T, text lines) image.Image {
	picture, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(string(text))))
	if err != nil {
		t.Fatal(err)
	}
	return picture
}

func looksAlike(a, b image.Image) bool {
	if a.Bounds() != b.Bounds() {
		return false
	}
	far := func(p, q uint32) bool { return max(p, q)-min(p, q) > shadeTolerance }
	for y := range a.Bounds().Dy() {
		for x := range a.Bounds().Dx() {
			r1, g1, b1, _ := a.At(x, y).RGBA()
			if r2, g2, b2, _ := b.At(x, y).RGBA(); far(r1, r2) || far(g1, g2) || far(b1, b2) {
				return false
			}
		}
	}
	return true
}
