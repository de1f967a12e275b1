package export

import (
	"errors"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/tools/go/ast/astutil"
)

// finish fixes what cells allow and Go does not, and checks the result. If Go
// would still refuse the program, it is returned together with the reason.
func (e *exporter) finish(source string) ([]byte, error) {
	if file, problems := e.typeCheck(source); file != nil {
		var edits []edit
		for _, p := range problems {
			path, _ := astutil.PathEnclosingInterval(file, p.Pos, p.Pos+1)
			offset := func(pos token.Pos) int { return int(pos - file.FileStart) }
			if strings.Contains(p.Msg, "imported") && strings.HasSuffix(p.Msg, "not used") { // Only a method that was replaced used it.
				edits = append(edits, edit{offset(path[1].Pos()), offset(path[1].End()), ""})
			} else if name, ok := path[0].(*ast.Ident); ok && strings.Contains(p.Msg, "declared and not used") {
				at, before, after := placeForUse(path)
				edits = append(edits, edit{offset(at), offset(at), before + "_ = " + name.Name + after})
			}
		}
		source = apply(source, 0, len(source), edits)
	}
	if formatted, err := format.Source([]byte(source)); err == nil {
		source = string(formatted)
	}
	if _, problems := e.typeCheck(source); problems != nil {
		return []byte(source), fmt.Errorf("line %d: %s", problems[0].Fset.Position(problems[0].Pos).Line, problems[0].Msg)
	}
	return []byte(source), nil
}

// placeForUse returns where a statement can use the variable declared at path[0].
func placeForUse(path []ast.Node) (at token.Pos, before, after string) {
	for i, n := range path {
		var body *ast.BlockStmt
		switch n := n.(type) {
		case *ast.BlockStmt, *ast.CaseClause:
			return path[i-1].End(), "; ", ""
		case *ast.CommClause:
			if path[i-1] != n.Comm {
				return path[i-1].End(), "; ", ""
			}
			return n.Colon + 1, "", ";"
		case *ast.IfStmt:
			body = n.Body
		case *ast.ForStmt:
			body = n.Body
		case *ast.RangeStmt:
			body = n.Body
		case *ast.SwitchStmt:
			body = n.Body
		case *ast.TypeSwitchStmt:
			body = n.Body
		default:
			continue
		}
		if len(body.List) > 0 {
			if clause, ok := body.List[0].(*ast.CaseClause); ok {
				return clause.Colon + 1, "", ";"
			}
		}
		return body.Lbrace + 1, "", ";"
	}
	return path[0].End(), "", ""
}

func (e *exporter) typeCheck(source string) (file *ast.File, problems []types.Error) {
	fset := e.library.Fset
	file, err := parser.ParseFile(fset, "", source, parser.SkipObjectResolution)
	if err != nil {
		return nil, []types.Error{{Fset: fset, Pos: file.FileStart, Msg: err.Error()}}
	}
	config := types.Config{Importer: e.library, Error: func(err error) {
		problem, _ := errors.AsType[types.Error](err)
		problems = append(problems, problem)
	}}
	_, _ = config.Check("main", fset, []*ast.File{file}, nil)
	return file, problems
}
