// Package mlir reads MLIR text as its printer lays it out, with an operation on each line.
// It knows no dialect's syntax: it sorts what a line holds into operands, types, attributes and other words.
package mlir

import (
	"fmt"
	"strconv"
	"strings"

	"npulab/internal/abort"
)

// maxDepth bounds how far regions and locations nest.
const maxDepth = 64

// Op is an operation, or the label of a block, whose name then starts with ^.
type Op struct {
	Name    string
	Results []string
	// Operands are all the other values that it names, in order, with those that it binds for its regions.
	Operands []string
	Types    []string
	// Attrs has the first word of each attribute's value.
	Attrs   map[string]string
	Words   []string
	Regions [][]*Op
	// Line is its line in the text.
	Line int
	// Places has an entry for each loc(...): those of the values that it binds, and then its own.
	Places []Place

	locations [][]string
}

// Place is where an operation comes from.
type Place struct {
	// Frames lists the source lines, from the innermost function to its outermost caller.
	Frames []Frame
}

// Frame is a line of source, and the variable that it assigns, if that is known.
type Frame struct {
	File, Variable string
	Line           int
}

type parser struct {
	file    string
	lines   []string
	line    int
	aliases map[string][]string
	frames  map[string][]Frame
	all     []*Op
}

// Parse returns the operations at the top of a text.
func Parse(file, text string) (_ []*Op, err error) {
	defer abort.Catch(&err)
	p := &parser{file: file, lines: strings.Split(text, "\n"), aliases: map[string][]string{}, frames: map[string][]Frame{}}
	top, closing := p.region(0)
	if closing != nil {
		p.failf("this } closes nothing")
	}
	for _, op := range p.all {
		p.line = op.Line
		for _, location := range op.locations {
			frames, _ := p.locate(location, 0)
			op.Places = append(op.Places, Place{frames})
		}
	}
	return top, nil
}

func (p *parser) failf(format string, args ...any) {
	abort.Withf("%s:%d: %s", p.file, p.line, fmt.Sprintf(format, args...))
}

// region reads operations up to a line that starts with }, and returns the rest of that line too.
func (p *parser) region(depth int) (ops []*Op, closing []string) {
	if depth > maxDepth {
		p.failf("regions nest more than %d deep", maxDepth)
	}
	for p.line < len(p.lines) {
		p.line++
		switch words := p.split(p.lines[p.line-1]); {
		case len(words) == 0:
		case words[0] == "}":
			return ops, words[1:]
		case words[0][0] == '#' && len(words) > 2 && words[1] == "=":
			p.aliases[words[0]] = words[2:]
		default:
			ops = append(ops, p.op(words, depth))
		}
	}
	return ops, nil
}

func (p *parser) op(words []string, depth int) *Op {
	op := &Op{Line: p.line, Attrs: map[string]string{}}
	p.all = append(p.all, op)
	if words = p.results(op, words); len(words) == 0 {
		p.failf("an operation is missing after the =")
	}
	op.Name, words = unquote(words[0]), words[1:]
	for len(words) > 0 && words[len(words)-1] == "{" {
		p.sort(op, words[:len(words)-1])
		var body []*Op
		if body, words = p.region(depth + 1); words == nil {
			p.failf("the text ends inside the %s of line %d; is the file cut short?", op.Name, op.Line)
		}
		op.Regions = append(op.Regions, body)
	}
	p.sort(op, words)
	return op
}

// results reads "%a, %b:2 =", in which %b:2 stands for %b#0 and %b#1.
func (p *parser) results(op *Op, words []string) []string {
	const maxResults = 1024
	for len(words) > 1 && words[0][0] == '%' {
		name := words[0]
		if words = words[1:]; len(words) > 2 && words[0] == ":" {
			count, err := strconv.Atoi(words[1])
			if err != nil || count > maxResults {
				p.failf("%s cannot stand for %s results", name, words[1])
			}
			for i := range count {
				op.Results = append(op.Results, name+"#"+strconv.Itoa(i))
			}
			words = words[2:]
		} else {
			op.Results = append(op.Results, name)
		}
		if words[0] != "=" && words[0] != "," {
			p.failf("expected = after the results, not %s", words[0])
		}
		words = words[1:]
	}
	return words
}

func (p *parser) sort(op *Op, words []string) {
	for i, inAttrs := 0, 0; i < len(words); i++ {
		switch word := words[i]; {
		case word == "{":
			inAttrs++
		case word == "}":
			inAttrs--
		case word[0] == '%':
			op.Operands = append(op.Operands, word)
		case word == "loc":
			end := i + 1 + closed(words[i+1:])
			op.locations, i = append(op.locations, words[i:end]), end-1
		case i+2 < len(words) && words[i+1] == "=":
			op.Attrs[word], i = unquote(words[i+2]), i+2
		case inAttrs > 0 || strings.Contains("()[]<>,:=*->", word):
		case isType(word):
			op.Types = append(op.Types, word)
		default:
			op.Words = append(op.Words, word)
		}
	}
}

// closed counts the words up to the ) that matches the first.
func closed(words []string) int {
	open := 0
	for i, word := range words {
		switch word {
		case "(":
			open++
		case ")":
			open--
		}
		if open <= 0 {
			return i + 1
		}
	}
	return len(words)
}

// locate reads a location, and returns the words after it. What it does not know has no frames.
func (p *parser) locate(words []string, depth int) (frames []Frame, rest []string) {
	switch {
	case depth > maxDepth:
		p.failf("its location refers to itself, or nests more than %d deep", maxDepth)
	case len(words) == 0:
		return nil, nil
	case words[0][0] == '#':
		frames, known := p.frames[words[0]]
		if !known {
			frames, _ = p.locate(p.aliases[words[0]], depth+1)
			p.frames[words[0]] = frames
		}
		return frames, words[1:]
	case words[0][0] == '"' && len(words) > 4 && words[1] == ":":
		line, _ := strconv.Atoi(words[2])
		return []Frame{{File: unquote(words[0]), Line: line}}, words[5:]
	case words[0] == "fused" && len(words) > 2:
		frames, _ = p.locate(words[2:], depth+1)
		return frames, nil
	case len(words) < 3 || words[1] != "(":
		return nil, words[1:]
	}
	inner, rest := p.locate(words[2:], depth+1)
	frames = append(frames, inner...)
	if words[0][0] == '"' && len(frames) > 0 {
		frames[0].Variable = unquote(words[0])
	}
	if len(rest) > 0 && rest[0] == "at" {
		callers, _ := p.locate(rest[1:], depth+1)
		frames = append(frames, callers...)
	}
	return frames[:min(len(frames), maxDepth)], words[1+closed(words[1:]):]
}
