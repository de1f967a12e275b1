package export_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"npulab/repl/capture"
	"npulab/repl/internal/syntax"
	"npulab/repl/output"
	"npulab/repl/shell"
)

// export runs a script and then %export. It returns what the script showed.
func export(t *testing.T, script, path string) (shown string, failure *output.Error) {
	sh, err := shell.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	streams, err := capture.Start(func(e output.Event) {
		if e.Data != nil {
			fmt.Fprintln(&text, e.Data.Plain())
		} else if e.Stream == output.Stdout && !strings.Contains(e.Text, "per loop") {
			text.WriteString(e.Text)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, cell := range syntax.Cells(script) {
		_ = sh.Execute(t.Context(), shell.Cell{Code: cell.Text, Counted: true, Emit: streams.Emit}) // some are meant to fail
	}
	streams.Stop()
	return text.String(), sh.Execute(t.Context(), shell.Cell{Code: "%export " + path, Emit: func(output.Event) {}})
}

func TestGoRunsTheProgramAsTheSessionRanTheCells(t *testing.T) {
	script, err := os.ReadFile("testdata/redefinitions.txt")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "main.go")
	shown, failure := export(t, string(script), path)
	program, _ := os.ReadFile(path)
	if failure != nil {
		t.Fatalf("%v\n%s", failure, program)
	}
	const want = "4\n21\nyy again 0 2\nold 1 1 3\n4 2\nfirst\ndeferred\n81 1\n12\nkept\n1\ntwo\nwhole file!\nshort 1\n"
	if shown != want {
		t.Errorf("the session showed\n%s\nwant\n%s", shown, want)
	}
	if ran, err := exec.Command("go", "run", path).CombinedOutput(); err != nil || string(ran) != want {
		t.Errorf("go run: %v\n%s\nwant\n%s\nof the program\n%s", err, ran, want, program)
	}
	for _, kept := range []string{"// scale is read by a function.\n\tscale = 2", "display(twice(1)) // shown", "\tp := point{1, 2}"} {
		if !strings.Contains(string(program), kept) {
			t.Errorf("the program lacks %q:\n%s", kept, program)
		}
	}
}

func TestAProgramThatGoWouldRefuseIsReported(t *testing.T) {
	const script = "type T int\nfunc (T) M() {}\nT(0).M()\n// %%\nfunc (T) M(int) {}"
	path := filepath.Join(t.TempDir(), "main.go")
	if _, failure := export(t, script, path); failure == nil || !strings.Contains(failure.Value, "needs an edit before it compiles: line") {
		t.Errorf("got %v", failure)
	}
	if _, err := os.Stat(path); err != nil {
		t.Error(err)
	}
}

func TestTheProgramFailsWhereTheSessionWould(t *testing.T) {
	const script = `import ("os"; "strconv")
func check(path string) error { _, err := os.Stat(path); return err }
func picture(text string) (any, error) { return strconv.Atoi(text) }
picture("1")
for range 1 { strconv.Atoi("2"); check(%q) }
fmt.Println("not reached")`
	dir := t.TempDir()
	needed, path := filepath.Join(dir, "needed"), filepath.Join(dir, "main.go")
	if err := os.Mkdir(needed, 0o700); err != nil {
		t.Fatal(err)
	}
	if _, failure := export(t, fmt.Sprintf(script, needed), path); failure != nil {
		t.Fatal(failure)
	}
	if err := os.Remove(needed); err != nil {
		t.Fatal(err)
	}
	if ran, err := exec.Command("go", "run", path).CombinedOutput(); err == nil || !strings.Contains(string(ran), needed) || strings.Contains(string(ran), "not reached") {
		t.Errorf("go run: %v\n%s", err, ran)
	}
}
