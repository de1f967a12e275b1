// Package lex reads the words and numbers of the compiler's text forms, and writes their names.
//
// A text has a statement on each line, and "#" starts a comment. Its first line
// gives the level and the format's version. A parser stops at its first fault:
// the methods of [Line] do not return from one, and [Parse] reports it.
package lex

import (
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/fileio"
	"npulab/internal/version"
)

// formatVersion is the newest. Version 2 added roles to a graph's text, and the later ones the words below.
const formatVersion = 6

// The versions of what no one word shows, for [Format].
const (
	Roles         = 2
	PlacedTensors = 4 // addresses in a module
	UnevenLoops   = 5 // bounds with a start or several limits, or that follow another loop
)

var wordsOfVersion6 = []string{" picked by ", "Experts(", "SortChoices(", "DequantizeGroups(", "AllGather(", "AllToAll(", "AllReduce(", "Send("}

var wordsOfVersion5 = []string{"] picked", " updates ", "= transpose(", "iteration(", "Exp2", "Log2", "FMax", "FMin"}

var wordsOfVersion4 = []string{
	" shared with ", " ring=", " part=", "blocks=", "  stripe ", "  when ", "If(", "NonZero(", "NonMaxSuppression(", "RoiAlign(",
	"partial=", "guarded=", "missing weights in ",
}

var wordsOfVersion3 = []string{
	"QuantizeLinear", "DequantizeLinear", "Requantize", "Lookup(", "FloorPow2", "Prune(",
	"e4m3", "e5m2", "e2m1", "e8m0", "table=[", "rounding=", "sparsity=", "stored_bits=", "quantized by ",
}

// Format ends the first line of a text. It gives the oldest version, from least on, that has all that the body uses.
func Format(body string, least int) string {
	body = strings.ReplaceAll(body, "] picked by", "] picked") // an atomic copy, and not a stack of experts
	used := func(word string) bool { return strings.Contains(body, word) }
	for version, words := range [...][]string{3: wordsOfVersion3, 4: wordsOfVersion4, 5: wordsOfVersion5, 6: wordsOfVersion6} {
		if version > least && slices.ContainsFunc(words, used) {
			least = version
		}
	}
	return fmt.Sprint(", format ", least)
}

// The words that a text can start with.
const (
	Graph   = "graph"
	Module  = "module"
	Program = "program"
)

// Text is the lines that are yet to be read.
type Text struct {
	// File is what messages call the text.
	File string
	// Level is Graph, Module or Program, and Name is the model's.
	Level, Name string
	// Weights is the file of arrays that the text names, if any.
	Weights string

	lines []*Line
}

// Parse reads a text's heading, and calls read for the rest. Its error starts with the file and the line.
func Parse(file, source string, read func(*Text)) (err error) {
	if source, err = fileio.DecodeText([]byte(source)); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	t := &Text{File: file}
	for i, text := range strings.Split(source, "\n") {
		if l := newLine(file, i+1, text); !l.AtEnd() {
			t.lines = append(t.lines, l)
		}
	}
	if len(t.lines) == 0 {
		return fmt.Errorf("%s: the text is empty", file)
	}
	defer abort.Catch(&err)
	t.heading()
	read(t)
	return nil
}

func (t *Text) heading() {
	l := t.take()
	t.Level, t.Name = l.Keyword(Graph, Module, Program), l.Name("the model's name")
	if l.Word("on") {
		l.Name("the device's name")
	}
	if l.Mark(",") {
		l.Keyword("format")
		found := l.Int("the format's version")
		if err := version.CheckFormat("the text", found, formatVersion); err != nil {
			l.Failf("%v", err)
		} else if found < 1 {
			l.Failf("there is no format %d; write format %d", found, formatVersion)
		}
	}
	l.End()
	if len(t.lines) > 0 && t.lines[0].Word("weights") {
		l = t.take()
		t.Weights = l.Name("a file's name")
		l.End()
	}
}

// Failf ends the parse, for a fault that is in no one line.
func (t *Text) Failf(format string, args ...any) {
	abort.Withf("%s: %w", t.File, fmt.Errorf(format, args...))
}

func (t *Text) take() *Line {
	l := t.lines[0]
	t.lines = t.lines[1:]
	return l
}

// Lines yields the remaining lines, however they are indented. Each must be read to its end.
func (t *Text) Lines() iter.Seq[*Line] {
	return func(yield func(*Line) bool) {
		for len(t.lines) > 0 {
			l := t.take()
			if !yield(l) {
				return
			}
			l.End()
		}
	}
}

// Under yields the lines that are indented under parent, which ends here.
func (t *Text) Under(parent *Line) iter.Seq[*Line] {
	return func(yield func(*Line) bool) {
		parent.End()
		var first *Line
		for len(t.lines) > 0 && t.lines[0].indent > parent.indent {
			l := t.take()
			if first == nil {
				first = l
			}
			if l.indent != first.indent {
				l.Failf("the line is indented by %d, but line %d, which starts its block, by %d", l.indent, first.number, first.indent)
			}
			if !yield(l) {
				return
			}
			l.End()
		}
	}
}

// LevelOfFile returns the word that starts the text in a regular file, or "" if it holds anything else.
func LevelOfFile(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 32<<10)) // The file's reader reports a failure.
	for text := range strings.SplitSeq(fileio.AsText(head), "\n") {
		if l := newLine(path, 0, text); !l.AtEnd() {
			levels := []string{Graph, Module, Program}
			if i := slices.IndexFunc(levels, l.Word); i >= 0 && !l.Mark(":") {
				return levels[i]
			}
			break
		}
	}
	return ""
}

// Fragment is [Parse] for a part of a line, which read must use up.
func Fragment(text string, read func(*Line)) (err error) {
	defer abort.Catch(&err)
	l := newLine("", 0, text)
	read(l)
	l.End()
	return nil
}
