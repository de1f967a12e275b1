package check

import (
	"fmt"
	"go/token"
	"strings"
)

// Text is the source of a cell, or of one declaration from it.
type Text struct {
	Code string
	Name string // of the cell or its file
	Line int    // on which Code starts
}

// A Problem is one reason why a cell does not compile.
type Problem struct {
	Pos     token.Pos
	Message string
}

// Problems is the error of a cell that does not compile.
type Problems []Problem

func (p Problems) Error() string { return p[0].Message }

func problem(pos token.Pos, format string, args ...any) Problems {
	return Problems{{pos, fmt.Sprintf(format, args...)}}
}

// Position says where pos is, as name:line:column. It is empty if unknown.
func (s *Scope) Position(pos token.Pos) string {
	if p := s.library.Fset.Position(pos); p.IsValid() {
		return p.String()
	}
	return ""
}

// Line returns the line of a cell that holds pos, and the part before pos.
// Both are empty if pos is not in a cell.
func (s *Scope) Line(pos token.Pos) (line, before string) {
	file := s.library.Fset.File(pos)
	origin, ok := s.origins.Load(file)
	if !ok {
		return "", ""
	}
	code, offset := origin.(*parsed).Code, origin.(*parsed).offset(file, pos)
	start := strings.LastIndexByte(code[:offset], '\n') + 1
	line, _, _ = strings.Cut(code[start:], "\n")
	return strings.TrimSuffix(line, "\r"), code[start:offset]
}
