package syntax

import (
	"fmt"
	"strings"
	"testing"
)

func outline(parts []Part) string {
	var lines []string
	for _, p := range parts {
		if p.Kind == Code {
			lines = append(lines, fmt.Sprintf("%d go", p.Line))
		} else {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%d %s(%s) %s", p.Line, p.Name, p.Args, p.Body)))
		}
	}
	return strings.Join(lines, ", ")
}

func TestSplit(t *testing.T) {
	for cell, want := range map[string]string{
		"x := 1\n  %time f(x)\n!ls -l\nx": "0 go, 1 %time(f(x)), 2 (ls -l), 3 go",
		"\n%%writefile a b\n%who\n`":      "0 go, 1 %%writefile(a b) %who\n`",
		"sim.Run?\n?é\n%time??":           "0 sim.Run(), 1 é(), 2 %time()",
		"s := `\n%who\n!ls\nwhy?\n`":      "0 go",
		"/*\n%who\n*/ // why?":            "0 go",
		"ok := a &&\n!b":                  "0 go",
		"f(\n!b,\n)":                      "0 go",
	} {
		if got := outline(Split(cell)); got != want {
			t.Errorf("%q: got %q, want %q", cell, got, want)
		}
	}
}

func TestCells(t *testing.T) {
	for script, want := range map[string]string{
		"#!/usr/bin/env npurepl\na\n// %%\nb\n//%% title\nc": "0 go, 3 go, 5 go",
		"s := `\n// %%\n`\n// %%x\n":                         "0 go",
		"%%writefile f\n`\n// %%\nb":                         "0 go, 3 go",
		"!echo don't\n// %%\nf(\n// %%\nb":                   "0 go, 2 go, 4 go",
	} {
		if got := outline(Cells(script)); got != want {
			t.Errorf("%q: got %q, want %q", script, got, want)
		}
	}
}

func FuzzHighlight(f *testing.F) {
	f.Add("x := `a\r\nb` // é\n%time 1.5\n/* open")
	f.Add("\ufeff'\xff\n\"a\x00 /*\n*/ #\n%%x\n")
	f.Fuzz(func(t *testing.T, cell string) {
		if joined := Highlight(cell, func(_ Class, piece string) string { return piece }); joined != cell {
			t.Errorf("%q became %q", cell, joined)
		}
		for _, part := range Cells(cell) {
			if !strings.Contains(WithoutShebang(cell), part.Text) {
				t.Errorf("%q is not in %q", part.Text, cell)
			}
		}
	})
}
