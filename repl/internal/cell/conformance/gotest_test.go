package conformance

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"go/build"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"npulab/repl"
	"npulab/repl/internal/cell/library"
)

var wholeFolder = flag.Bool("gotest", false, "run all of the Go distribution's test folder, not a slice of it")

// programVariable makes the test binary run one Go file as a cell, so that a
// program which ends or hangs its process takes no other with it.
const programVariable = "NPULAB_TEST_PROGRAM"

func TestMain(m *testing.M) {
	if path := os.Getenv(programVariable); path != "" {
		os.Args = os.Args[:1]
		os.Exit(runProgram(path))
	}
	os.Exit(m.Run())
}

const refusedStatus = 3

func runProgram(path string) int {
	code, err := os.ReadFile(path)
	if err != nil {
		panic(err)
	}
	session, err := repl.NewSession()
	if err != nil {
		panic(err)
	}
	_, err = session.Run(context.Background(), repl.Cell{Code: string(code), Name: filepath.Base(path)})
	failure, failed := errors.AsType[*repl.Error](err)
	if !failed || failure.Message == "exit status 0" {
		return 0
	}
	fmt.Println(failure, failure.Traceback)
	if failure.Kind == "CompileError" && strings.Contains(failure.Message, "is not supported in cells") {
		return refusedStatus
	}
	return 1
}

// runnable lists the programs that are marked "// run", with no flags, build
// on this platform, and import only what cells have.
func runnable(t *testing.T, root string) (programs []string) {
	available := library.Paths()
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(name, ".go") || strings.Contains(name, ".dir/") {
			return err
		}
		code, err := os.ReadFile(filepath.Join(root, name))
		if err != nil || !bytes.HasPrefix(code, []byte("// run\n")) {
			return err
		}
		if builds, err := build.Default.MatchFile(filepath.Join(root, filepath.Dir(name)), entry.Name()); err != nil || !builds {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, code, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			if !slices.Contains(available, strings.Trim(spec.Path.Value, "\"`")) {
				return nil
			}
		}
		programs = append(programs, name)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return programs
}

// knownFailures reads the list in which causes head the programs that they explain.
func knownFailures(t *testing.T) map[string]bool {
	text, err := os.ReadFile("testdata/gotest-failures.txt")
	if err != nil {
		t.Fatal(err)
	}
	known := map[string]bool{}
	for line := range strings.Lines(string(text)) {
		if name, _, _ := strings.Cut(strings.TrimSpace(line), "\t"); strings.HasSuffix(name, ".go") {
			known[name] = true
		}
	}
	return known
}

func TestGoDistribution(t *testing.T) {
	root := filepath.Join(strings.TrimSpace(goCommand(t, ".", "env", "GOROOT")), "test")
	if _, err := os.Stat(filepath.Join(root, "closure.go")); err != nil {
		t.Skip("this installation of Go has no test folder")
	}
	known := knownFailures(t)
	var total, passed, refused int
	for i, name := range runnable(t, root) {
		if !*wholeFolder && (i%16 != 0 || known[name]) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			total++
			got, status := runInProcessOfItsOwn(t, filepath.Join(root, name))
			want, _ := os.ReadFile(filepath.Join(root, strings.TrimSuffix(name, ".go")+".out"))
			switch {
			case status == 0 && got == string(want):
				passed++
			case status == refusedStatus:
				refused++
			case !known[name]:
				t.Errorf("status %d, output:\n%.600s", status, got)
			}
		})
	}
	t.Logf("%d programs: %d pass (%.1f%%), %d are refused, %d fail", total, passed, 100*float64(passed)/float64(total), refused, total-passed-refused)
	if *wholeFolder && 100*passed < 85*total {
		t.Error("fewer than 85% pass")
	}
}

func runInProcessOfItsOwn(t *testing.T, path string) (output string, status int) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), programVariable+"="+path)
	text, _ := cmd.CombinedOutput()
	return string(text), cmd.ProcessState.ExitCode()
}
