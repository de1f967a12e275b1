// Package syntax looks at a cell without checking it: where its magics are,
// whether more lines must follow, and how to colour it.
package syntax

import (
	"go/scanner"
	"go/token"
	"slices"
	"strings"
	"unicode/utf8"
)

// Token is a token of Go, or a comment, and its place in the text.
type Token struct {
	Kind       token.Token
	Start, End int  // equal for a semicolon that Go inserts
	Open       bool // a string or comment that does not end
}

// Tokens scans code, which need not be valid.
func Tokens(code string) []Token {
	var (
		s      scanner.Scanner
		tokens []Token
		open   bool
	)
	file := token.NewFileSet().AddFile("", -1, len(code))
	// The scanner leaves carriage returns out of literals, which would falsify their lengths.
	s.Init(file, []byte(strings.ReplaceAll(code, "\r", " ")), func(_ token.Position, message string) {
		open = open || strings.HasSuffix(message, "not terminated")
	}, scanner.ScanComments)
	for {
		open = false
		pos, kind, literal := s.Scan()
		if kind == token.EOF {
			return tokens
		}
		t := Token{Kind: kind, Start: file.Offset(pos), Open: open}
		switch {
		case kind == token.SEMICOLON && literal == "\n":
			t.End = t.Start
		case kind == token.ILLEGAL:
			_, size := utf8.DecodeRuneInString(code[t.Start:])
			t.End = t.Start + size
		case literal != "":
			t.End = t.Start + len(literal)
		default:
			t.End = t.Start + len(kind.String())
		}
		tokens = append(tokens, t)
	}
}

// Unfinished reports whether Go code ends inside a statement, a raw string or
// a comment, and how many brackets are open there.
func Unfinished(code string) (unfinished bool, depth int) {
	tokens := Tokens(code)
	last := token.SEMICOLON
	for _, t := range tokens {
		switch {
		case t.Open:
			return t.Kind == token.COMMENT || code[t.Start] == '`', 0
		case t.Kind == token.ILLEGAL:
			return false, 0
		case t.Kind != token.COMMENT:
			last = t.Kind
		}
	}
	open, matched := openBrackets(tokens)
	return matched && (len(open) > 0 || last != token.SEMICOLON), len(open)
}

// Closers returns the brackets that close those which code leaves open.
func Closers(code string) string {
	open, _ := openBrackets(Tokens(code))
	var text strings.Builder
	for _, bracket := range slices.Backward(open) {
		text.WriteString(closerOf[bracket.Kind].String())
	}
	return text.String()
}

// OpenCalls returns the offsets of the parentheses that code leaves open, innermost first.
func OpenCalls(code string) (offsets []int) {
	open, _ := openBrackets(Tokens(code))
	for _, bracket := range slices.Backward(open) {
		if bracket.Kind == token.LPAREN {
			offsets = append(offsets, bracket.Start)
		}
	}
	return offsets
}

var closerOf = map[token.Token]token.Token{token.LPAREN: token.RPAREN, token.LBRACK: token.RBRACK, token.LBRACE: token.RBRACE}

func openBrackets(tokens []Token) (open []Token, matched bool) {
	for _, t := range tokens {
		switch t.Kind {
		case token.LPAREN, token.LBRACK, token.LBRACE:
			open = append(open, t)
		case token.RPAREN, token.RBRACK, token.RBRACE:
			if len(open) == 0 || closerOf[open[len(open)-1].Kind] != t.Kind {
				return nil, false
			}
			open = open[:len(open)-1]
		}
	}
	return open, true
}

// Class is the colour of a piece of a cell.
type Class string

// The classes. Their values are also the names of CSS classes.
const (
	Plain   Class = ""
	Keyword Class = "keyword"
	String  Class = "string"
	Number  Class = "number"
	Comment Class = "comment"
	Magic   Class = "magic"
)

// Highlight cuts a cell into pieces, and joins what paint makes of each.
func Highlight(cell string, paint func(Class, string) string) string {
	var painted strings.Builder
	for _, part := range Split(cell) {
		if part.Kind != Code {
			painted.WriteString(paint(Magic, part.Text))
			continue
		}
		done := 0
		for _, t := range Tokens(part.Text) {
			if class := classOf(t.Kind); class != Plain {
				painted.WriteString(paint(Plain, part.Text[done:t.Start]) + paint(class, part.Text[t.Start:t.End]))
				done = t.End
			}
		}
		painted.WriteString(paint(Plain, part.Text[done:]))
	}
	return painted.String()
}

func classOf(kind token.Token) Class {
	switch kind {
	case token.STRING, token.CHAR:
		return String
	case token.INT, token.FLOAT, token.IMAG:
		return Number
	case token.COMMENT:
		return Comment
	}
	if kind.IsKeyword() {
		return Keyword
	}
	return Plain
}

// IsBlank reports whether code has nothing but white space and finished comments.
func IsBlank(code string) bool {
	return !slices.ContainsFunc(Tokens(code), func(t Token) bool { return t.Kind != token.COMMENT || t.Open })
}
