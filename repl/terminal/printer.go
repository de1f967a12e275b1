// Package terminal is the front end on standard streams: it prints what cells
// show, and reads cells from a line editor, a pipe or a script.
package terminal

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"

	"npulab/repl/output"
	"npulab/repl/shell"
)

// Colours, as the parameters of an SGR escape.
const (
	red     = "31"
	green   = "32"
	yellow  = "33"
	magenta = "35"
	cyan    = "36"
	grey    = "90"
)

// screen is one of the standard streams.
type screen struct {
	*os.File
	live   bool // a terminal that understands escapes
	colour bool
}

func newScreen(f *os.File) screen {
	live := shell.IsTerminal(f) && os.Getenv("TERM") != "dumb"
	return screen{File: f, live: live, colour: live && os.Getenv("NO_COLOR") == ""}
}

func (s screen) paint(colour, text string) string {
	if !s.colour || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (s screen) columns() int {
	if width, _, err := term.GetSize(int(s.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// freshLine moves to a new line unless the cursor is at the start of one: a
// line's worth of spaces wraps only if it began further right.
func (s screen) freshLine() {
	if s.live {
		fmt.Fprint(s, strings.Repeat(" ", s.columns()), "\r\x1b[K")
	}
}

// Printer shows events: results on standard output, failures and progress on standard error.
type Printer struct {
	out, err screen
	plots    plots
	numbered bool // results are labelled Out[N]

	mu     sync.Mutex
	barUp  bool
	failed error
}

// NewPrinter returns a printer that saves the plots it cannot show in plotDir,
// or, if that is empty, in a new temporary folder.
func NewPrinter(stdout, stderr *os.File, plotDir string) (*Printer, error) {
	p := &Printer{out: newScreen(stdout), err: newScreen(stderr)}
	return p, p.plots.configure(p.out, plotDir)
}

// redirected tells the printer where its streams now are, after a capture took them.
func (p *Printer) redirected(stdout, stderr *os.File) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.out.File, p.err.File = stdout, stderr
}

// status fails a run in which a result could not be printed or a plot saved.
func (p *Printer) status() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failed
}

// show prints an event. It is safe for concurrent use.
func (p *Printer) show(e output.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.barUp {
		fmt.Fprint(p.err, "\r\x1b[K")
		p.barUp = false
	}
	switch {
	case e.Progress:
		if p.barUp = p.err.live && !e.Final; p.barUp {
			bar := []rune(e.Data.Plain())
			p.err.freshLine()
			fmt.Fprint(p.err, string(bar[:min(len(bar), p.err.columns()-1)]), "\r")
		}
	case e.Kind == output.Stream && e.Stream == output.Stderr:
		fmt.Fprint(p.err, e.Text)
	case e.Kind == output.Stream:
		p.print(e.Text)
	case e.Kind == output.Failure:
		p.err.freshLine()
		rest, _ := strings.CutPrefix(strings.Join(e.Error.Traceback, "\n"), e.Error.Name)
		fmt.Fprintln(p.err, p.err.paint(red, e.Error.Name)+rest)
	case e.Kind != output.Clear: // what has scrolled by stays
		p.showValue(e)
	}
}

// print writes a result. A reader that has seen enough, such as head, is no failure.
func (p *Printer) print(text string) {
	if _, err := p.out.WriteString(text); err != nil && !errors.Is(err, syscall.EPIPE) && p.failed == nil {
		p.failed = Status(1)
		fmt.Fprintln(p.err, "cannot print the results:", cmp.Or(errors.Unwrap(err), err))
	}
}

func (p *Printer) showValue(e output.Event) {
	p.out.freshLine()
	text := strings.TrimRight(e.Data.Plain(), "\n")
	picture, isPlot := findPicture(e.Data)
	if p.numbered && e.Kind == output.Result {
		gap := " "
		if isPlot || strings.Contains(text, "\n") {
			gap = "\n"
		}
		fmt.Fprint(p.out, p.out.paint(red, fmt.Sprintf("Out[%d]:", e.Count)), gap)
	}
	if !isPlot {
		p.print(text + "\n")
		return
	}
	drawn := p.plots.drawInline(p.out, picture)
	if !drawn {
		if !strings.Contains(text, "\n") { // a caption, not a text plot of its own
			text = strings.TrimRight(text+"\n"+sketch(picture.data, p.out), "\n")
		}
		p.print(text + "\n")
	}
	if !drawn || p.plots.always {
		p.save(picture)
	}
}

func (p *Printer) save(pic picture) {
	if path, err := p.plots.save(pic); err == nil {
		fmt.Fprintln(p.out, p.out.paint(grey, "plot saved to "+path))
	} else {
		p.failed = Status(1)
		fmt.Fprintln(p.err, err)
	}
}
