package sandbox

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"npulab/internal/fileio"
)

//go:embed include
var headers embed.FS

// Source is C text, and where it was written.
type Source struct {
	Text string
	Name string // in errors
	Line int    // of Name, on which Text starts
	// Folder is searched for its #include files.
	Folder string
}

// unitName is the file that the compiler is given.
const unitName = "npulab-kernel.c"

const buildTime = time.Minute

var flags = []string{
	"-mcpu=mvp", "-mnontrapping-fptoint", "-O2", "-ffp-contract=off",
	// A fault must happen, and not be reasoned away.
	"-fno-delete-null-pointer-checks", "-fno-finite-loops", "-Werror=implicit-function-declaration", "-Werror=return-type",
	"-gline-tables-only", "-gdwarf-4", "-fdebug-compilation-dir=.", "-fno-color-diagnostics", "-ferror-limit=5", "-Qunused-arguments", "-Wno-deprecated",
	"-Iinclude", "-include", "include/npulab-prelude.h", "-fvisibility=default", "-nostartfiles",
	"-Wl,--no-entry,--export-dynamic,--export=__wasm_call_ctors", // the last spares each call a wrapper
}

// targets are two names for one system. Older toolchains know only the first, and wasi-sdk 34 only the second.
var targets = []string{"wasm32-wasi", "wasm32-wasip1"}

// Build compiles C with clang, or with the command in $NPULAB_CC.
func Build(ctx context.Context, source Source) (*Code, error) {
	compiler := strings.Fields(os.Getenv("NPULAB_CC"))
	if len(compiler) == 0 {
		compiler = []string{"clang"}
	}
	path, err := exec.LookPath(compiler[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, errMissing(compiler[0] + " was not found")
	}
	dir, err := os.MkdirTemp("", "npulab-c-")
	if err != nil {
		return nil, err
	}
	defer fileio.RemoveOnExit(dir)()
	text := fmt.Sprintf("#line %d %q\n%s\n", max(source.Line, 1), source.Name, source.Text)
	folder, err := filepath.Abs(source.Folder)
	if err = errors.Join(err, os.CopyFS(dir, headers), os.WriteFile(filepath.Join(dir, unitName), []byte(text), 0o600)); err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, buildTime)
	defer cancel()
	var code *Code
	t := toolchain{path: path, dir: dir, folder: folder}
	for _, target := range targets {
		t.flags = slices.Concat(compiler[1:], flags, []string{"--target=" + target})
		if code, err = t.build(limited, nullZone, nil); !errors.Is(err, ErrNoCompiler) {
			break
		}
	}
	if err == nil {
		code.Checked, err = t.build(limited, checkedFloor, checkFlags)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case limited.Err() != nil:
		return nil, fmt.Errorf("the C compiler was stopped after %v", buildTime)
	case err != nil:
		return nil, err
	}
	return code, nil
}

// toolchain builds the unit in dir, with the user's includes from folder.
type toolchain struct {
	path, dir, folder string
	flags             []string
}

// build puts the stack first in memory, above floor.
func (t toolchain) build(ctx context.Context, floor int, extra []string) (*Code, error) {
	compile := append([]string{"-c", unitName, "-idirafter", t.folder, "-iquote", t.folder, "-MD", "-o", "kernel.o"}, extra...)
	// Linking at -O2 would run any wasm-opt that clang finds, which loses the lines.
	link := []string{"-O0", fmt.Sprint("-Wl,--stack-first,-z,stack-size=", floor+stackBytes), "kernel.o", "-o", "kernel.wasm"}
	for _, step := range [][]string{compile, link} {
		command := exec.CommandContext(ctx, t.path, slices.Concat(t.flags, step)...)
		command.Dir, command.WaitDelay = t.dir, time.Second
		if output, err := command.CombinedOutput(); err != nil {
			return nil, buildError(string(output), err)
		}
	}
	if err := noteIncludes(filepath.Join(t.dir, "kernel.d")); err != nil {
		return nil, err
	}
	wasm, err := os.ReadFile(filepath.Join(t.dir, "kernel.wasm"))
	if err != nil {
		return nil, err
	}
	return withLines(wasm)
}

// A name in a rule of make ends at a space that is not escaped.
var (
	makeName    = regexp.MustCompile(`(?:\\ |\S)+`)
	makeEscapes = strings.NewReplacer(`\ `, " ", `\#`, "#", "$$", "$")
)

// noteIncludes counts as inputs the files that the compiler read, which it lists in a rule of make.
func noteIncludes(rulePath string) error {
	rule, err := os.ReadFile(rulePath)
	for _, name := range makeName.FindAllString(string(rule), -1) {
		if name = makeEscapes.Replace(name); filepath.IsAbs(name) { // The others are our own.
			err = errors.Join(err, fileio.Note(name))
		}
	}
	return err
}

// toolchainFaults are what clang says when it lacks a part.
var toolchainFaults = []string{
	"'math.h' file not found", "bits/libc-header-start.h", "No available targets", "unable to create target", "unknown target triple", "unable to execute command",
	"unable to find library -lc", "libclang_rt.builtins", "unrecognized command-line option",
}

func buildError(output string, err error) error {
	for _, fault := range toolchainFaults {
		if strings.Contains(output, fault) {
			return errMissing(fmt.Sprintf("the compiler says %q", fault))
		}
	}
	var kept []string
	for line := range strings.Lines(output) {
		if !strings.HasSuffix(line, " generated.\n") && !strings.Contains(line, "linker command failed") {
			kept = append(kept, strings.TrimPrefix(line, "wasm-ld: error: kernel.o: "))
		}
	}
	if len(kept) == 0 {
		return fmt.Errorf("the C compiler failed: %w", err)
	}
	return errors.New(strings.TrimSpace(strings.Join(kept, "")))
}

// ErrNoCompiler is the fault of a C compiler that is missing, or lacks a part.
var ErrNoCompiler = errors.New("building C needs clang, lld and the WASI C library")

func errMissing(why string) error {
	install := "on Debian or Ubuntu, run\n\tsudo apt-get install clang lld wasi-libc libclang-rt-dev-wasm32\nElsewhere,"
	switch runtime.GOOS {
	case "darwin":
		install = "run\n\tbrew install llvm lld wasi-libc wasi-runtimes\n\texport NPULAB_CC=$(brew --prefix llvm)/bin/clang\nOr"
	case "windows":
		install = "please"
	}
	return fmt.Errorf("%w, but %s; %s unpack https://github.com/WebAssembly/wasi-sdk and set NPULAB_CC to its bin/clang", ErrNoCompiler, why, install)
}

var definitionPattern = regexp.MustCompile(`(?m)^\s*(?:NPU_KERNEL\s*\(\s*(\w+)|(?:float|double)\s+(\w+)\s*\()`)

// GuessName returns the name of what looks like the last kernel in a source that does not build, or "".
func GuessName(text string) string {
	matches := definitionPattern.FindAllStringSubmatch(text, -1)
	if len(matches) == 0 {
		return ""
	}
	return matches[len(matches)-1][1] + matches[len(matches)-1][2]
}
