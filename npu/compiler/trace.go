package compiler

import (
	"fmt"
	"html"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/program"
)

// startName stands for the model, as it is before any pass.
const startName = "start"

// History is the IR after each pass of a compilation.
type History struct {
	// Program is nil if a pass failed.
	Program *program.Program
	stages  []stage
}

type stage struct {
	pass
	// text is of the level shown, which is the pass's own once that exists.
	shown level
	text  string
}

// Trace is [Compile], and keeps the text after each pass. If a pass fails, it returns the history so far with the error.
func Trace(g *npu.Graph, d *devices.Device, opts ...Option) (*History, error) {
	c, err := newCompilation(d, opts)
	if err != nil {
		return nil, err
	}
	h := &History{stages: []stage{{pass: pass{name: startName, does: "is the model"}, text: g.String()}}}
	c.watch = func(p pass) {
		s := stage{pass: p}
		s.shown, s.text = c.text()
		if last := h.stages[len(h.stages)-1]; last.text == s.text {
			s.text = last.text // one copy
		}
		h.stages = append(h.stages, s)
	}
	h.Program, err = c.fromGraph(g)
	return h, err
}

// text prints the lowest level that exists.
func (c *compilation) text() (level, string) {
	switch {
	case c.Routines != nil || c.Outputs != nil:
		return programLevel, c.String()
	case c.Tiles != nil:
		return tileLevel, c.Tiles.String()
	case c.graph != nil:
		return graphLevel, c.graph.String()
	}
	return graphLevel, c.Model.String()
}

func (h *History) find(name string) (int, error) {
	return findPass(lists.Map(h.stages, func(s stage) string { return s.name }), name)
}

// After returns the IR that a pass leaves. "start" names the model.
func (h *History) After(pass string) (Listing, error) {
	i, err := h.find(pass)
	if err != nil {
		return "", err
	}
	return Listing(h.stages[i].text), nil
}

// Diff returns what a pass changed, as a unified diff. All is new in one that makes a level.
func (h *History) Diff(pass string) (Listing, error) {
	i, err := h.find(pass)
	if err != nil {
		return "", err
	}
	return h.diff(i), nil
}

func (h *History) diff(i int) Listing {
	s, before := h.stages[i], ""
	if i > 0 && h.stages[i-1].shown == s.shown {
		before = h.stages[i-1].text + "\n"
	}
	if before == s.text+"\n" {
		return Listing(fmt.Sprintf("# %s leaves the text as it is", s.name))
	}
	return Listing(strings.TrimSuffix(udiff.Unified("before "+s.name, "after "+s.name, before, s.text+"\n"), "\n"))
}

func (h *History) table() (t table.Table, diffs []Listing) {
	t = table.Table{
		Title:   "the IR after each pass",
		Columns: []string{"pass", "level", ">lines", ">change", "does"},
		Note:    "After(pass) gives the text, and Diff(pass) the change.",
	}
	for i, s := range h.stages {
		diff, change := h.diff(i), "none"
		if s.off {
			change = "off"
		} else if diff.isDiff() {
			change = fmt.Sprintf("+%d -%d", strings.Count(string(diff), "\n+")-1, strings.Count(string(diff), "\n-"))
		}
		t.Add(s.name, s.shown.String(), readable.Count(int64(strings.Count(s.text, "\n")+1)), change, s.does)
		diffs = append(diffs, diff)
	}
	return t, diffs
}

// String gives a table of how much each pass changed.
func (h *History) String() string {
	t, _ := h.table()
	return table.Text(t)
}

// MIMEBundle gives a notebook the table, and each pass's diff, folded.
func (h *History) MIMEBundle() (map[string][]byte, error) {
	t, diffs := h.table()
	bundle := table.Bundle(t)
	for i, diff := range diffs {
		if diff.isDiff() {
			bundle["text/html"] = fmt.Appendf(bundle["text/html"], "<details><summary>%s</summary>%s</details>\n", html.EscapeString(h.stages[i].name), diff.html())
		}
	}
	return bundle, nil
}

// Listing is IR, or a diff of it.
type Listing string

// String returns the text.
func (l Listing) String() string { return string(l) }

// MIMEBundle gives a notebook the first lines, with a diff's in colour.
func (l Listing) MIMEBundle() (map[string][]byte, error) {
	return map[string][]byte{"text/html": []byte(l.html())}, nil
}

func (l Listing) isDiff() bool { return strings.HasPrefix(string(l), "--- ") }

func (l Listing) html() string {
	const mostLines = 500
	// Tints suit light and dark themes alike.
	tints := map[string]string{"+": "rgba(46,160,67,.2)", "-": "rgba(248,81,73,.2)", "@": "rgba(128,128,128,.15)"}
	var b strings.Builder
	b.WriteString(`<pre class="tex2jax_ignore mathjax_ignore">`)
	lines := strings.Split(string(l), "\n")
	for _, line := range lines[:min(len(lines), mostLines)] {
		if tint := tints[line[:min(len(line), 1)]]; tint != "" && l.isDiff() {
			fmt.Fprintf(&b, "<span style=\"background:%s\">%s</span>\n", tint, html.EscapeString(line))
		} else {
			b.WriteString(html.EscapeString(line) + "\n")
		}
	}
	if len(lines) > mostLines {
		fmt.Fprintf(&b, "<i>Not shown: %s. fmt.Println shows all.</i>", readable.Plural(int64(len(lines)-mostLines), "line"))
	}
	return b.String() + "</pre>"
}
