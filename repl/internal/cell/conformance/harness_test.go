package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"npulab/repl"
)

func goCommand(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%.4000s", args[0], err, &stderr)
	}
	return string(out)
}

func newSession(t testing.TB) *repl.Session {
	t.Helper()
	s, err := repl.NewSession()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// capture returns what f writes to the streams.
func capture(t *testing.T, f func(), streams ...**os.File) string {
	t.Helper()
	file, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, stream := range streams {
		defer func(original *os.File) { *stream = original }(*stream)
		*stream = file
	}
	f()
	text, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// describe is a failure as a front end shows it.
func describe(err error) string {
	e, _ := errors.AsType[*repl.Error](err)
	return strings.Join(append([]string{e.Error()}, e.Traceback...), "\n")
}

// A snippet is a session's cells, which together are also a Go program.
type snippet struct{ name, code string }

const cellBreak = "// %%\n"

// sections splits the files that match a pattern at lines "=== name".
func sections(t testing.TB, pattern string) (list []snippet) {
	files, _ := filepath.Glob(pattern)
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, section := range strings.Split("\n"+strings.ReplaceAll(string(text), "\r\n", "\n"), "\n=== ")[1:] {
			name, code, _ := strings.Cut(section, "\n")
			list = append(list, snippet{strings.TrimSuffix(filepath.Base(file), ".txt") + "/" + name, strings.TrimRight(code, "\n") + "\n"})
		}
	}
	return list
}

func (s snippet) runAsCells(t *testing.T) string {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	session := newSession(t)
	return capture(t, func() {
		for cell := range strings.SplitSeq(s.code, cellBreak) {
			if _, err := session.Run(ctx, repl.Cell{Code: cell}); err != nil {
				fmt.Println(describe(err))
				return
			}
		}
	}, &os.Stdout)
}

var declaration = regexp.MustCompile(`^(import|type|const|var|func (\w|\([^)]*\) \w+\())`)

// program returns the snippet as a package with a function Run. It goes by
// lines, sharing nothing with the session's parser: a declaration starts in
// the first column, and a statement in the first column ends it.
func (s snippet) program() string {
	var imports, decls, body strings.Builder
	to := &body
	for line := range strings.Lines(s.code) {
		switch {
		case strings.HasPrefix(line, "import"):
			to = &imports
		case declaration.MatchString(line):
			to = &decls
		case !strings.ContainsAny(line[:1], "\t})\n") && !strings.HasSuffix(line, ":\n"):
			to = &body
		}
		to.WriteString(line)
	}
	const layout = "package niam\nimport (\"fmt\"; \"math\")\n%s\nvar _, _ = fmt.Sprint, math.Abs\n%s\nfunc Run() {\n%s}\n"
	return fmt.Sprintf(layout, &imports, &decls, &body)
}

// A package named main cannot be imported, so each snippet's has a stand-in
// name, and its path shows in the names of generic types.
var packageName = regexp.MustCompile(`\b(niam|batch/p\d+)\b`)

// goRun returns what each snippet prints under go run, with one build for all.
func goRun(t *testing.T, snippets []snippet) []string {
	dir := t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	const separator = "\x00next\x00"
	var imports, calls strings.Builder
	for i, s := range snippets {
		write(fmt.Sprintf("p%d/%s.go", i, regexp.MustCompile(`\W`).ReplaceAllString(s.name, "-")), s.program())
		fmt.Fprintf(&imports, "import p%d \"batch/p%[1]d\"\n", i)
		fmt.Fprintf(&calls, "p%d.Run(); os.Stdout.WriteString(%q)\n", i, separator)
	}
	write("go.mod", "module batch\ngo 1.26\n")
	write("main.go", fmt.Sprintf("package main\nimport \"os\"\n%sfunc main() {\n%s}\n", &imports, &calls))
	return strings.Split(packageName.ReplaceAllString(goCommand(t, dir, "run", "-trimpath", "."), "main"), separator)
}

func compareWithGo(t *testing.T, snippets []snippet) {
	want := goRun(t, snippets)
	for i, s := range snippets {
		t.Run(s.name, func(t *testing.T) {
			if want[i] == "" {
				t.Fatal("the snippet prints nothing")
			}
			if got := s.runAsCells(t); got != want[i] {
				t.Errorf("%s\n%s", firstDifference(got, want[i]), s.code)
			}
		})
	}
}

func firstDifference(got, want string) string {
	g, w := strings.Split(got, "\n"), strings.Split(want, "\n")
	i := 0
	for i < len(g)-1 && i < len(w)-1 && g[i] == w[i] {
		i++
	}
	return fmt.Sprintf("from line %d:\ncells:  %.500s\ngo run: %.500s", i+1, strings.Join(g[i:], "\n        "), strings.Join(w[i:], "\n        "))
}

func TestSnippets(t *testing.T) {
	snippets := sections(t, "testdata/snippets/*.txt")
	t.Logf("%d snippets", len(snippets))
	if len(snippets) < 300 {
		t.Errorf("only %d snippets", len(snippets))
	}
	compareWithGo(t, snippets)
}
