package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"npulab/test/testenv"
)

// shellPrelude comes before each sh block.
const shellPrelude = `set -euo pipefail
trap 'echo "this failed: $BASH_COMMAND" >&2' ERR
go() {
	case "$*" in
	"run ./cmd/"*) "${2#./cmd/}" "${@:3}" ;;
	"run ." | mod\ *) command go "$@" ;;
	*\ ./*) ;; # checked with the prose's commands
	*) false ;;
	esac
}
pip() { [ "$1" = install ] && [ -f "$NPULAB/pyproject.toml" ]; }
jupyter() { [ "$1" = lab ] && [ -f "$JUPYTER_DATA_DIR/kernels/npulab/kernel.json" ]; }
head() { command head "$@" && cat >/dev/null; } # so that no writer dies of a closed pipe
`

// peers are the programs that a page needs if its code matches.
var peers = map[string]*regexp.Regexp{
	"bash":     regexp.MustCompile(``),
	"clang":    regexp.MustCompile(`(?m)^%%c|--kernel \w+=\w+\.c|RegisterC`),
	"parallel": regexp.MustCompile(`(?m)^parallel `),
}

func TestManual(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs a Unix shell")
	}
	bin := t.TempDir()
	install := exec.Command("go", "install", "./cmd/...")
	install.Dir, install.Env = testenv.Root(t), append(os.Environ(), "GOBIN="+bin)
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))

	for _, p := range readPages(t) {
		t.Run(filepath.Base(p.name), func(t *testing.T) {
			for _, command := range p.commands() {
				if err := checkCommand(testenv.Root(t), command); err != nil {
					t.Errorf("%s: %s: %v", p.name, command, err)
				}
			}
			if out, err := p.run(t); err != nil {
				t.Errorf("%s: %v\n%s", p.name, err, out[max(0, len(out)-2000):])
			}
			if script := p.python(); script != "" {
				t.Run("python", func(t *testing.T) { p.runPython(t, script, filepath.Join(bin, "npusim")) })
			}
		})
	}
	t.Run("help", testHelp)
	t.Run("faults", testFaultsAreFound)
}

func testFaultsAreFound(t *testing.T) {
	for language, code := range map[string]string{"go": "must(devices.Get(`none`))", "sh": "npusim devices none | head\ntrue", "yaml": "clock_mhz: fast"} {
		if _, err := parsePage("bad.md", []byte("```"+language+"\n"+code+"\n```\n")).run(t); err == nil {
			t.Errorf("a faulty %s block passes", language)
		}
	}
	for _, command := range []string{
		"npusim compyle", "npusim profile show --top 3", "npurepl --none", "go run ./none",
		"go test ./sim -run NoSuchTest", "go test ./sim -run '^$' -bench NoSuchThing", "go test ./sim -none",
	} {
		if checkCommand(testenv.Root(t), command) == nil {
			t.Errorf("%s passes", command)
		}
	}
}

// run returns what the page prints to standard error.
func (p page) run(t *testing.T) (string, error) {
	dir, aside := t.TempDir(), t.TempDir()
	script := p.script(t, aside)
	if script == "" {
		return "", nil
	}
	p.furnish(t, dir)
	path := filepath.Join(aside, filepath.Base(p.name))
	write(t, path, script)

	var stderr strings.Builder
	session := exec.Command("npurepl", path)
	session.Dir, session.Stderr = dir, &stderr
	session.Env = append(os.Environ(), "TMPDIR="+aside, "NPULAB="+testenv.Root(t), "NPULAB_HISTORY=", "NPULAB_CACHE=", "HF_HUB_OFFLINE=1",
		"HF_HUB_CACHE="+aside, "JUPYTER_DATA_DIR="+aside, "VIRTUAL_ENV="+aside, "PARALLEL_HOME="+aside)
	err := session.Run()
	if session.ProcessState != nil {
		t.Logf("%.1f s of CPU", (session.ProcessState.UserTime() + session.ProcessState.SystemTime()).Seconds())
	}
	return stderr.String(), err
}

// python joins the page's Python blocks, on their own lines.
func (p page) python() (script string) {
	for _, b := range p.blocks {
		if b.language == "python" {
			script += strings.Repeat("\n", b.line-strings.Count(script, "\n")) + b.code
		}
	}
	return script
}

func (p page) runPython(t *testing.T, script, npusim string) {
	python := exec.Command(testenv.Python(t, "numpy", "onnxscript", "triton"), "page.py") // Triton reads a kernel's source
	python.Dir, python.Env = t.TempDir(), append(os.Environ(), "PYTHONPATH="+testenv.PythonPackage(t, npusim))
	p.furnish(t, python.Dir)
	write(t, filepath.Join(python.Dir, "page.py"), script)
	if out, err := python.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", p.name, err, out)
	}
}

// script has a cell for each block, on the same lines, so that errors give the page's own.
func (p page) script(t *testing.T, aside string) (script string) {
	for i, b := range p.blocks {
		file, cell := filepath.Join(aside, fmt.Sprint("line-", b.line, ".", b.language)), b.code
		switch {
		case b.language == "" || b.language == "text" || b.language == "python":
			continue
		case b.language == "sh":
			write(t, file, shellPrelude+b.code)
			cell = "!bash " + file
		case b.language == "yaml":
			write(t, file, b.code)
			cell = fmt.Sprintf("must(models.Load(%q))", file)
			if strings.Contains(b.code, "clock_mhz") {
				cell = fmt.Sprintf("must(devices.Get(%q))", file)
			}
		case b.language != "go":
			t.Fatalf("%s:%d: no test runs a %s block", p.name, b.line, b.language)
		case strings.HasPrefix(b.code, "#!"):
			write(t, file, b.code)
			cell = "!" + file + " net.onnx"
		case strings.HasPrefix(b.code, "package main"):
			if !strings.Contains(fmt.Sprint(p.blocks[i:]), "go run .\n") {
				t.Errorf("%s:%d: no later block runs this program", p.name, b.line)
			}
			write(t, file, b.code)
			cell = "!cp " + file + " main.go"
		}
		for peer, needed := range peers {
			if _, err := exec.LookPath(peer); err != nil && needed.MatchString(b.code) {
				testenv.Missing(t, "%v", err)
			}
		}
		fillHubCache(t, aside, b.code)
		script += strings.Repeat("\n", b.line-1-strings.Count(script, "\n")) + "// %%\n" + cell
	}
	return script
}
