package shell

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"npulab/npu/custom"
	"npulab/repl/internal/cell/check"

	"npulab/internal/fileio"
	"npulab/internal/spell"
	"npulab/repl/internal/syntax"
	"npulab/repl/output"
)

// call is one use of a magic.
type call struct {
	Cell
	shell      *Shell
	args, body string
}

type magic struct {
	name, args, summary string
	run                 func(context.Context, call) (output.Bundle, error)
}

func magics() []magic {
	return []magic{
		{"%help", "[NAME]", "show this page, or help on a name", help},
		{"%who", "", "list what the session has defined", who},
		{"%time", "CODE", "run code once and say how long it took", timeOnce},
		{"%%time", "", "the same, for the rest of the cell", timeOnce},
		{"%timeit", "[-n LOOPS] [-r RUNS] CODE", "run code many times and give the time of one", timeMany},
		{"%%timeit", "[-n LOOPS] [-r RUNS]", "the same, for the rest of the cell", timeMany},
		{"%%c", "[NAME...]", "build the rest of the cell as C, and register its kernels", registerC},
		{"%run", "FILE", "run a script in this session", runFile},
		{"%load", "FILE", "the same; in Jupyter, the script also replaces the cell", loadFile},
		{"%%writefile", "[-a] FILE", "write, or append, the rest of the cell to a file", writeFile},
		{"%export", "[-f] [FILE]", "write the session as a Go program; -f overwrites any file", exportSession},
		{"%history", "", "list this session's cells", listHistory},
		{"%cd", "[FOLDER]", "change the working folder, and print it; - is the one before", changeFolder},
		{"%pwd", "", "print the working folder", changeFolder},
		{"%reset", "[-f]", "forget all definitions; it does not ask, with or without -f", reset},
	}
}

func magicNames() (names []string) {
	for _, m := range magics() {
		names = append(names, m.name)
	}
	return names
}

// counterparts say what does the work of IPython's other magics.
var counterparts = map[string]string{
	"%ls": "use !ls", "%cat": "use !cat", "%mkdir": "use !mkdir", "%rm": "use !rm", "%cp": "use !cp", "%mv": "use !mv",
	"%%bash": "start each line with !", "%%sh": "start each line with !",
	"%env": "use os.Getenv and os.Setenv", "%matplotlib": "plots are shown without it",
	"%lsmagic": "use %help", "%magic": "use %help", "%save": "use %export",
}

func findMagic(name string) (magic, error) {
	if advice, ok := counterparts[name]; ok {
		return magic{}, fmt.Errorf("there is no magic %s; %s", name, advice)
	}
	at := slices.Index(magicNames(), name)
	if at < 0 {
		return magic{}, fmt.Errorf("there is no magic %s%s", name, spell.HintOrList(name, magicNames()))
	}
	return magics()[at], nil
}

func (m magic) usage() string { return strings.TrimSpace(m.name + " " + m.args) }

var errUsage = errors.New("usage")

func (s *Shell) runMagic(ctx context.Context, c Cell, part syntax.Part) (output.Bundle, error) {
	switch part.Kind {
	case syntax.Command:
		return nil, runCommand(ctx, part.Args)
	case syntax.Question:
		return nil, call{Cell: c, shell: s, args: part.Name}.page(strings.Contains(part.Text, "??"))
	}
	m, err := findMagic(part.Name)
	if err != nil {
		return nil, err
	}
	usage := fmt.Errorf("usage: %s (%s)", m.usage(), m.summary)
	if m.args == "" && part.Args != "" {
		return nil, usage
	}
	result, err := m.run(ctx, call{Cell: c, shell: s, args: part.Args, body: part.Body})
	if errors.Is(err, errUsage) {
		err = usage
	}
	return result, err
}

func (c call) printf(format string, args ...any) {
	c.Emit(output.Event{Kind: output.Stream, Stream: output.Stdout, Text: fmt.Sprintf(format, args...)})
}

// cutFlag removes a flag from the front of the arguments.
func (c *call) cutFlag(flag string) bool {
	first, rest, _ := strings.Cut(c.args, " ")
	if first == flag {
		c.args = strings.TrimSpace(rest)
	}
	return first == flag
}

// path reads the arguments as one path, which may be quoted or start with ~.
func (c call) path() string {
	path := c.args
	if n := len(path); n >= 2 && path[0] == path[n-1] && strings.ContainsAny(path[:1], `"'`) {
		path = path[1 : n-1]
	}
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	return path
}

func runFile(ctx context.Context, c call) (output.Bundle, error) {
	c.Replace = nil
	return loadFile(ctx, c)
}

// loading is the context key of the files that are being run, outermost first.
type loading struct{}

func loadFile(ctx context.Context, c call) (result output.Bundle, err error) {
	if c.path() == "" {
		return nil, errUsage
	}
	if strings.EqualFold(filepath.Ext(c.path()), ".ipynb") {
		return nil, fmt.Errorf("%s is a notebook, not a script; run it with npurepl", c.path())
	}
	script, err := fileio.ReadText(c.path())
	if err != nil {
		return nil, err
	}
	outer, _ := ctx.Value(loading{}).([]string)
	if slices.Contains(outer, script) {
		return nil, fmt.Errorf("%s runs itself", c.path())
	}
	ctx = context.WithValue(ctx, loading{}, append(slices.Clip(outer), script))
	if c.Replace != nil {
		c.Replace("// %load " + c.args + "\n" + syntax.WithoutShebang(script))
	}
	inner := c.Cell
	inner.Name, inner.Replace = c.path(), nil
	for _, cell := range syntax.Cells(script) {
		if result != nil {
			c.display(result)
		}
		inner.Code, inner.Line = cell.Text, cell.Line
		if result, err = c.shell.run(ctx, inner); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func writeFile(_ context.Context, c call) (output.Bundle, error) {
	appending := c.cutFlag("-a") || c.cutFlag("--append")
	if c.path() == "" {
		return nil, errUsage
	}
	text, verb := c.body, "Wrote"
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	if appending {
		old, err := storedAt(c.path())
		if err != nil {
			return nil, err
		}
		text, verb = string(old)+text, "Appended to"
	} else if _, err := os.Stat(c.path()); err == nil {
		verb = "Overwrote"
	}
	if err := fileio.WriteBytesAtomic(c.path(), []byte(text)); err != nil {
		return nil, err
	}
	c.printf("%s %s\n", verb, c.path())
	return nil, nil
}

// storedAt returns what writing to path would replace. A pipe or a terminal
// stores nothing, and reading it would wait for ever.
func storedAt(path string) ([]byte, error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil, nil
	}
	return os.ReadFile(path)
}

func listHistory(_ context.Context, c call) (output.Bundle, error) {
	var text strings.Builder
	for _, e := range c.shell.history.Range(0, 0, 0) {
		fmt.Fprintf(&text, "%4d: %s\n", e.Line, strings.ReplaceAll(strings.TrimSpace(e.Code), "\n", "\n      "))
	}
	c.printf("%s", &text)
	return nil, nil
}

func changeFolder(_ context.Context, c call) (output.Bundle, error) {
	target := c.path()
	if c.args == "-" {
		target = c.shell.lastFolder
	}
	if target != "" {
		here, _ := os.Getwd() // a folder that is gone can still be left
		if err := os.Chdir(target); err != nil {
			return nil, err
		}
		c.shell.lastFolder = here
	}
	dir, err := os.Getwd()
	if err == nil {
		c.printf("%s\n", dir)
	}
	return nil, err
}

func reset(_ context.Context, c call) (output.Bundle, error) {
	if c.cutFlag("-f"); c.args != "" { // IPython asks first without -f; nothing asks here
		return nil, errUsage
	}
	return nil, c.shell.newSession()
}

// registerC is %%c.
func registerC(ctx context.Context, c call) (output.Bundle, error) {
	if strings.TrimSpace(c.body) == "" {
		return nil, errUsage
	}
	kernels, err := custom.RegisterCFragment(ctx, c.body, c.Name, c.Line+2, strings.Fields(c.args)...)
	if err != nil {
		return nil, err
	}
	for _, k := range kernels {
		c.printf("%v\n", k)
		// %export writes out the journal, which is all Go.
		asGo := fmt.Sprintf("_ = must(custom.RegisterC(%q, %q))", k.Name, c.body)
		c.shell.session.Journal = append(c.shell.session.Journal, &check.Entry{Text: check.Text{Code: asGo, Name: c.Name, Line: c.Line + 1}})
	}
	return nil, nil
}
