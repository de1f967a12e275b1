// Package assist completes and explains the names in a cell that is being
// typed, from their types. Nothing is run.
package assist

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"unicode"

	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/syntax"
)

func isWordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// wordAround returns the bounds of the identifier that touches the cursor.
func wordAround(code string, cursor int) (start, end int) {
	return len(strings.TrimRightFunc(code[:cursor], isWordRune)), len(code) - len(strings.TrimLeftFunc(code[cursor:], isWordRune))
}

// draftAt checks before+word+after for the sake of the word. The cell is seldom
// whole, so less and less of it is tried until something parses.
func draftAt(scope *check.Scope, before, word, after string) *check.Draft {
	endings := []string{after}
	closers := syntax.Closers(before)
	for i := range min(len(closers), 8) + 1 {
		// A block after the innermost brackets finishes an if, a for or a switch.
		endings = append(endings, closers[:i]+" {}"+closers[i:])
	}
	endings = slices.Insert(endings, 1, closers, ":"+closers)
	for _, ending := range endings {
		if d := scope.Draft(before+word+ending, len(before)); d != nil {
			return d
		}
	}
	operand := before[operandStart(before):]
	return scope.Draft(operand+word, len(operand))
}

// operandStart returns where the chain of selectors, calls and indexes that ends the code begins.
func operandStart(code string) int {
	start, depth := len(code), 0
	wantName := false // a name is part of the chain only before a dot or a bracket
	for _, t := range slices.Backward(syntax.Tokens(code)) {
		switch {
		case t.Start == len(code): // the semicolon that Go adds
			continue
		case t.Kind == token.RPAREN || t.Kind == token.RBRACK:
			depth++
		case depth > 0:
			if t.Kind == token.LPAREN || t.Kind == token.LBRACK {
				depth--
			}
		case t.Kind == token.PERIOD:
			wantName = true
		case t.Kind == token.IDENT && wantName:
			wantName = false
		default:
			return start
		}
		start = t.Start
	}
	return start
}

// nodeAbove returns the node that is levels above the innermost one.
func nodeAbove(d *check.Draft, levels int) ast.Node {
	if d == nil || levels >= len(d.Path) {
		return nil
	}
	return d.Path[len(d.Path)-1-levels]
}

// goOnly blanks the magics of a cell, but for the code that one of them times.
func goOnly(cell string) string {
	var code strings.Builder
	for _, part := range syntax.Split(cell) {
		text := []byte(part.Text)
		blanked := len(text)
		if part.Kind == syntax.Code {
			blanked = 0
		} else if syntax.TimesCode(part.Name) {
			blanked = strings.Index(part.Text, part.Name) + len(part.Name)
		}
		for i := range blanked {
			if text[i] != '\n' {
				text[i] = ' '
			}
		}
		code.Write(text)
	}
	return code.String()
}

// shortNames qualifies types as a cell would write them.
func shortNames(pkg *types.Package) string {
	if pkg.Path() == "main" || pkg.Path() == "prelude" {
		return ""
	}
	return pkg.Name()
}

// Summary returns what kind of thing obj is, in Jupyter's words, and its type.
func Summary(obj types.Object) (kind, typ string) {
	typ = types.TypeString(obj.Type(), shortNames)
	switch obj := obj.(type) {
	case *types.PkgName:
		return "module", obj.Imported().Path()
	case *types.Func:
		return "function", typ
	case *types.Builtin:
		return "function", ""
	case *types.TypeName:
		return "type", types.TypeString(obj.Type().Underlying(), shortNames)
	case *types.Const:
		return "constant", typ
	}
	return "variable", typ
}
