package syntax

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"
)

// Kind says what a Part of a cell is.
type Kind int

// The kinds of part.
const (
	Code      Kind = iota
	LineMagic      // %name args
	CellMagic      // %%name args, and the rest of the cell
	Command        // !args
	Question       // name? or ?name
)

// Part is a run of Go, or one thing in a cell that is not Go.
type Part struct {
	Kind             Kind
	Text             string // as written
	Line             int    // of its start, counted from 0
	Name, Args, Body string
}

var (
	question  = regexp.MustCompile(`^(?:\?\??\s*([%\pL\pN_.]*)|([%\pL\pN_.]+)\?\??)$`)
	separator = regexp.MustCompile(`^//\s?%%(\s|$)`)
)

// Split finds the magics of a cell. A line is one only where a statement could
// begin outside all brackets, so that Go which merely looks like one stays Go.
func Split(cell string) []Part {
	var parts []Part
	var code pending
	number := 0
	for line := range strings.Lines(cell) {
		part, ok := parseMagic(line)
		if ok && code.atRest(cell) {
			parts = code.appendTo(parts, cell)
			part.Line = number
			if part.Kind == CellMagic {
				part.Text, part.Body = cell[code.end:], cell[code.end+len(line):]
				return append(parts, part)
			}
			parts = append(parts, part)
			code.restart(code.end+len(line), number+1)
		} else {
			code.end += len(line)
		}
		number++
	}
	return code.appendTo(parts, cell)
}

// pending is the Go that has been passed over since the last boundary.
type pending struct{ start, end, line int }

func (p *pending) restart(offset, line int) { *p = pending{offset, offset, line} }

func (p *pending) atRest(text string) bool {
	unfinished, _ := Unfinished(text[p.start:p.end])
	return !unfinished
}

func (p *pending) appendTo(parts []Part, text string) []Part {
	if p.start == p.end {
		return parts
	}
	return append(parts, Part{Kind: Code, Text: text[p.start:p.end], Line: p.line})
}

func parseMagic(line string) (Part, bool) {
	part, trimmed := Part{Text: line}, strings.TrimSpace(line)
	if strings.HasPrefix(trimmed, "?") || strings.HasSuffix(trimmed, "?") {
		if match := question.FindStringSubmatch(trimmed); match != nil {
			part.Kind, part.Name = Question, cmp.Or(match[1], match[2])
			return part, true
		}
	}
	if command, ok := strings.CutPrefix(trimmed, "!"); ok {
		part.Kind, part.Args = Command, command
		return part, true
	}
	if !strings.HasPrefix(trimmed, "%") {
		return part, false
	}
	part.Kind, part.Name = LineMagic, trimmed
	if strings.HasPrefix(trimmed, "%%") {
		part.Kind = CellMagic
	}
	if space := strings.IndexFunc(trimmed, unicode.IsSpace); space >= 0 {
		part.Name, part.Args = trimmed[:space], strings.TrimSpace(trimmed[space:])
	}
	return part, true
}

// Cells cuts a script at each line "// %%" that is not inside a raw string or a
// comment.
func Cells(script string) []Part {
	script = WithoutShebang(script)
	var cells []Part
	var cell pending
	number := 0
	for line := range strings.Lines(script) {
		if separator.MatchString(strings.TrimSpace(line)) && !inLiteral(script[cell.start:cell.end]) {
			cells = cell.appendTo(cells, script)
			cell.restart(cell.end+len(line), number+1)
		} else {
			cell.end += len(line)
		}
		number++
	}
	return cell.appendTo(cells, script)
}

func inLiteral(cell string) bool {
	parts := Split(cell)
	if len(parts) == 0 || parts[len(parts)-1].Kind != Code {
		return false
	}
	code := parts[len(parts)-1].Text
	for _, t := range Tokens(code) {
		if t.Open && t.End == len(code) {
			return true
		}
	}
	return false
}

// WithoutShebang blanks a first line that starts with "#!".
func WithoutShebang(script string) string {
	if !strings.HasPrefix(script, "#!") {
		return script
	}
	_, rest, _ := strings.Cut(script, "\n")
	return "\n" + rest
}

// TimesCode reports whether a magic is followed by Go.
func TimesCode(magic string) bool {
	name := strings.TrimLeft(magic, "%")
	return name != magic && (name == "time" || name == "timeit")
}
