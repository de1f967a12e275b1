package tiletext

import (
	"npulab/internal/lex"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// pick reads the clauses that may follow a copy's source.
func (s *scope) pick(l *lex.Line, op *tile.Op) {
	if !l.Word("picked") {
		return
	}
	p := &tile.Pick{}
	for op.Pick = p; l.Word("axis"); {
		p.Axes = append(p.Axes, l.Int("the number of an axis"))
		l.Keyword("at")
		op.In = append(op.In, s.ref(l))
	}
	if p.Masked = l.Word("if"); p.Masked {
		op.In = append(op.In, s.ref(l))
	}
	p.Transposed = l.Word("transposed")
	p.Lenient = l.Word("within")
	if l.Word("else") {
		p.Other = layout.Number(l.Float())
	}
	if l.Word("by") {
		p.Combine = tile.Combiners[l.Find("atomic operator", l.Name("an operator"), tile.Combiners)]
	}
}

func updates(l *lex.Line) string {
	if !l.Word("updates") {
		return ""
	}
	return l.Name("a name for the tensor")
}

func pickedBy(l *lex.Line) string {
	if !l.Word("picked") {
		return ""
	}
	l.Keyword("by")
	return l.Name("the parameter that holds the ids")
}
