package check

import (
	"fmt"
	"go/ast"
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
	code, offset := s.Origin(pos)
	start := strings.LastIndexByte(code[:offset], '\n') + 1
	line, _, _ = strings.Cut(code[start:], "\n")
	return strings.TrimSuffix(line, "\r"), code[start:offset]
}

// Origin returns the code of the cell that holds pos, and the offset of pos in it.
func (s *Scope) Origin(pos token.Pos) (code string, offset int) {
	cell, offset := s.cellAt(pos)
	return cell.Code, offset
}

// place returns the name and the line of the cell at pos.
func (s *Scope) place(pos token.Pos) Text {
	cell, offset := s.cellAt(pos)
	return Text{Name: cell.Name, Line: cell.Line + strings.Count(cell.Code[:offset], "\n")}
}

// cellAt returns an empty text if pos is not in a cell.
func (s *Scope) cellAt(pos token.Pos) (cell Text, offset int) {
	file := s.library.Fset.File(pos)
	origin, ok := s.origins.Load(file)
	if !ok {
		return Text{}, 0
	}
	cell = origin.(Text)
	header := file.Offset(file.LineStart(min(2, file.LineCount())))
	return cell, max(0, min(file.Offset(pos)-header, len(cell.Code)))
}

// excerpt returns the source of a declaration, after prefix.
func (s *Scope) excerpt(prefix string, n ast.Node) Text {
	code, start := s.Origin(n.Pos())
	_, end := s.Origin(n.End())
	text := s.place(n.Pos())
	text.Code = prefix + code[start:end]
	return text
}
