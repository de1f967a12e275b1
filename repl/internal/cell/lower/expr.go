package lower

import (
	"fmt"
	"go/token"
	"reflect"
	"slices"
	"strings"
)

// An expr is an expression that has no effect.
type expr struct {
	text       string
	typ        reflect.Type
	compound   bool // not a lone name
	constant   bool
	precedence int // of its outermost operator, or 0 if it has none

	// For x op y: the text of x, and of "op= y" if yaegi computes that form correctly.
	left, update string
}

func (e expr) String() string { return e.text }

// within returns e as an operand that must bind more tightly than precedence.
// Each pair of parentheses is a step for yaegi.
func (e expr) within(precedence int) string {
	if e.precedence != 0 && e.precedence <= precedence {
		return "(" + e.text + ")"
	}
	return e.text
}

// primary returns e in a form that a selector or an index can follow.
func (e expr) primary() string { return e.within(token.UnaryPrec) }

func (e expr) reads(variable expr) bool {
	isSeparator := func(r rune) bool { return r != 'v' && (r < '0' || r > '9') }
	return slices.Contains(strings.FieldsFunc(e.text, isSeparator), variable.text)
}

func unaryExpr(t reflect.Type, op token.Token, x expr) expr {
	return expr{text: op.String() + x.primary(), typ: t, compound: true, precedence: token.UnaryPrec}
}

func binaryExpr(t reflect.Type, x expr, op token.Token, y expr) expr {
	p := op.Precedence()
	e := expr{text: fmt.Sprintf("%s %s %s", x.within(p-1), op, y.within(p)), typ: t, compound: true, precedence: p}
	if isReal(t) && op != token.SHL && op != token.SHR {
		e.left, e.update = x.text, fmt.Sprintf("%s= %s", op, y)
	}
	return e
}

func callExpr(t reflect.Type, function string, x expr) expr {
	return expr{text: function + "(" + x.text + ")", typ: t, compound: true}
}
