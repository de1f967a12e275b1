package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"npulab/repl/internal/cell/library"
)

// A Draft is a cell that is still being typed, checked as far as it can be.
type Draft struct {
	Info    *types.Info
	Path    []ast.Node              // from the file down to the innermost node at the offset
	Imports map[string]types.Object // what its own import declarations bind
	Pos     token.Pos               // of the offset
}

// Parses reports whether code is free of syntax errors.
func Parses(code string) bool {
	_, err := (&Scope{library: library.New()}).parse(Text{Code: code, Line: 1})
	return err == nil
}

// Draft checks code, ignoring type errors, and finds what is at a byte offset.
// It returns nil after a syntax error. The scope is left as it was.
func (s *Scope) Draft(code string, offset int) *Draft {
	cell, err := s.parse(Text{Code: code, Line: 1})
	if err != nil {
		return nil
	}
	c := &checker{Scope: s, cell: cell, unit: &Unit{}, declared: declaredNames(cell.decls)}
	defer c.unit.Abandon()
	d := &Draft{}
	for _, file := range []*ast.File{cell.body, cell.decls} {
		if file != nil {
			source := s.library.Fset.File(file.FileStart)
			s.origins.Delete(source)
			defer s.library.Fset.RemoveFile(source)
			d.locate(file, source.LineStart(min(2, source.LineCount()))+token.Pos(offset))
		}
	}
	_ = c.resolveImports() // an unknown package leaves its name undefined
	if cell.body != nil {
		c.prepareStatements()
	}
	c.findLateMethods()
	for c.typeCheck(); c.repair(); c.typeCheck() {
		c.unit.Abandon()
	}
	for id := range c.unit.Info.Uses {
		id.Name = strings.TrimPrefix(id.Name, packagePrefix)
	}
	d.Info, d.Imports = c.unit.Info, c.unit.imports
	return d
}

// locate sets the path, if pos is inside one of the file's declarations.
func (d *Draft) locate(file *ast.File, pos token.Pos) {
	var path []ast.Node
	ast.PreorderStack(file, nil, func(n ast.Node, parents []ast.Node) bool {
		inside := n.Pos() <= pos && pos < n.End()
		if inside {
			path = append(slices.Clone(parents), n)
		}
		return inside
	})
	if len(path) > 1 {
		d.Path, d.Pos = path, pos
	}
}

// Declaration returns the source of a cell's type, constant, function or
// Type.Method, or "".
func (s *Scope) Declaration(key string) string {
	if r := s.records[key]; r != nil {
		return r.source.Code
	}
	return ""
}

// Comment returns the lines of comment directly above pos, if that is in a cell.
func (s *Scope) Comment(pos token.Pos) string {
	code, offset := s.Origin(pos)
	return code[CommentStart(code, offset) : strings.LastIndexByte(code[:offset], '\n')+1]
}

// CommentStart returns the start of the // lines directly above the line that
// holds offset, or of that line if there are none.
func CommentStart(code string, offset int) int {
	start := strings.LastIndexByte(code[:offset], '\n') + 1
	for start > 0 {
		above := strings.LastIndexByte(code[:start-1], '\n') + 1
		if !strings.HasPrefix(strings.TrimSpace(code[above:start]), "//") {
			break
		}
		start = above
	}
	return start
}
