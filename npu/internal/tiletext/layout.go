package tiletext

import (
	"slices"
	"strconv"

	"npulab/internal/lex"
	"npulab/internal/lists"
	"npulab/npu/layout"
)

// Layout reads what [layout.Layout.String] prints.
func Layout(text string) (view layout.Layout, err error) {
	err = lex.Fragment(text, func(l *lex.Line) { view = readLayout(l) })
	return view, err
}

// readLayout is Layout for a part of a line. Sizes with no strides are row-major.
func readLayout(l *lex.Line) layout.Layout {
	var view layout.Layout
	l.Need("[")
	l.List("]", func() { view.Axes = append(view.Axes, readAxis(l)) })
	if !slices.ContainsFunc(view.Axes, func(a layout.Axis) bool { return a.Digits != nil }) {
		view = layout.Dense(view.Shape()...)
	}
	if l.At("+") || l.At("-") {
		view.Offset = l.Int("an offset")
	}
	for more := l.Word("if"); more; more = l.Word("and") {
		view.Guards = append(view.Guards, readGuard(l, len(view.Guards)))
	}
	if view.Guards != nil {
		l.Keyword("else")
		view.Fill = layout.Number(l.Float())
	}
	l.Check(view.Validate())
	for _, axis := range view.Axes {
		for _, d := range axis.Digits {
			if slices.ContainsFunc(d.Steps[len(view.Guards):], func(step int) bool { return step != 0 }) {
				l.Failf("a digit moves a guard that the layout does not have")
			}
		}
	}
	return view
}

func readAxis(l *lex.Line) layout.Axis {
	axis := layout.Axis{Size: l.Int("an axis's size")}
	if l.At(":") {
		axis.Digits = append(axis.Digits, readDigit(l, axis.Size))
	} else if l.Mark("(") {
		for !l.Mark(")") {
			axis.Digits = append(axis.Digits, readDigit(l, l.Int("`)` or a digit's size")))
		}
	}
	return axis
}

func readDigit(l *lex.Line, size int) layout.Digit {
	l.Need(":")
	d := layout.Digit{Size: size, Stride: l.Int("a stride")}
	for l.At("+") || l.At("-") {
		step := l.Int("a guard's step")
		l.Need("*")
		d.Steps[readGuardName(l)] = step
	}
	return d
}

func readGuardName(l *lex.Line) int {
	known := lists.Map(lists.Range(0, layout.MaxGuards), func(i int) string { return "g" + strconv.Itoa(i) })
	return l.Find("guard", l.Variable("a guard such as g0"), known)
}

func readGuard(l *lex.Line, number int) (g layout.Guard) {
	l.Need("0")
	l.Need("<=")
	if readGuardName(l) != number {
		l.Failf("guards come in order, and the next is g%d", number)
	}
	if !l.At("<") {
		g.Start = l.Int("the guard's start")
	}
	l.Need("<")
	g.Limit = l.Int("the guard's limit")
	l.Keyword("stride")
	g.Stride = l.Int("the guard's stride")
	return g
}
