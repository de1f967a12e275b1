package viz

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
)

// axisHeight is the room under a frame for its ticks and their title.
const axisHeight vg.Length = 34

// axis maps values to one side of a frame. The frame is ours to place, unlike
// a plot.Plot's, so that it can lie on the pixel grid with labels around it.
type axis struct {
	title    string
	min, max float64
	scale    plot.Normalizer
	ticks    []plot.Tick
	from, to vg.Length
}

func (a axis) at(v float64) vg.Length {
	return a.from + (a.to-a.from)*vg.Length(a.scale.Normalize(a.min, a.max, v))
}

// rangeAxis has ticks at multiples of 1, 2 or 5 times a power of ten.
func rangeAxis(title string, low, high float64, from, to vg.Length) axis {
	const mostTicks = 10
	a := axis{title: title, min: low, max: high, scale: plot.LinearScale{}, from: from, to: to}
	step := math.Pow10(int(math.Floor(math.Log10((high - low) / mostTicks))))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > mostTicks {
			step *= factor
		}
	}
	for i := int64(math.Ceil(low / step)); float64(i) <= high/step+1e-8; i++ {
		tick := plot.Tick{Value: float64(i) * step}
		if tick.Label = readable.Number(tick.Value); low != 0 { // three digits may not tell such ticks apart
			tick.Label = fmt.Sprintf("%.10g", tick.Value)
		}
		a.ticks = append(a.ticks, tick)
	}
	return a
}

// wholeTicks suits an axis that counts things.
func wholeTicks(a axis) axis {
	a.ticks = slices.DeleteFunc(a.ticks, func(t plot.Tick) bool { return math.Abs(t.Value-math.Round(t.Value)) > 1e-6 })
	return a
}

// leastLogRatio is the least range of a log axis. It then shows two powers of ten.
const leastLogRatio = 101

// logAxis covers low to high, or more.
func logAxis(title string, low, high float64, label func(float64) string, from, to vg.Length) axis {
	const mostLabels = 10
	if widen := math.Sqrt(leastLogRatio * low / high); widen > 1 {
		low, high = low/widen, high*widen
	}
	a := axis{title: title, min: low, max: high, scale: plot.LogScale{}, from: from, to: to}
	first, last := int(math.Floor(math.Log10(low))), int(math.Floor(math.Log10(high)))
	stride := (last-first)/mostLabels + 1
	for power := first; power <= last; power++ {
		for digit := 1.0; digit < 10; digit++ {
			tick := plot.Tick{Value: digit * math.Pow10(power)}
			if digit == 1 && power%stride == 0 {
				tick.Label = label(tick.Value)
			}
			if tick.Value >= low && tick.Value <= high && (digit == 1 || stride == 1) {
				a.ticks = append(a.ticks, tick)
			}
		}
	}
	return a
}

// extent is the range of some positive values.
type extent struct{ low, high float64 }

func (e *extent) include(v float64) {
	if v > 0 && !math.IsInf(v, 0) {
		e.low, e.high = min(cmp.Or(e.low, v), v), max(e.high, v)
	}
}

// tightLogAxis suits values that may span less than a power of ten.
func tightLogAxis(title string, e extent, from, to vg.Length) axis {
	if e.low == 0 {
		e = extent{1, 10}
	}
	pad := max(1.05, math.Pow(e.high/e.low, 0.1))
	low, high := e.low/pad, e.high*pad
	if high/low >= leastLogRatio {
		return logAxis(title, low, high, readable.Number, from, to)
	}
	a := axis{title: title, min: low, max: high, scale: plot.LogScale{}, from: from, to: to}
	add := func(v float64) {
		if v >= low && v <= high {
			a.ticks = append(a.ticks, plot.Tick{Value: v, Label: readable.Number(v)})
		}
	}
	if high/low < 4 {
		step := rangeAxis("", 0, high-low, from, to).ticks[1].Value
		for i := math.Ceil(low / step); i*step <= high; i++ {
			add(i * step)
		}
		return a
	}
	for power := int(math.Floor(math.Log10(low))); math.Pow10(power) <= high; power++ {
		for _, digit := range []float64{1, 2, 3, 5} {
			add(digit * math.Pow10(power))
		}
	}
	return a
}

// doublingAxis is a log axis with its ticks at powers of two.
func doublingAxis(title string, e extent, from, to vg.Length) axis {
	const mostTicks = 12
	first, last := int(math.Floor(math.Log2(e.low))), int(math.Ceil(math.Log2(e.high)))
	a := axis{title: title, min: math.Ldexp(0.85, first), max: math.Ldexp(1.15, last), scale: plot.LogScale{}, from: from, to: to}
	for power := first; power <= last; power += (last-first)/mostTicks + 1 {
		a.ticks = append(a.ticks, plot.Tick{Value: math.Ldexp(1, power), Label: fmt.Sprintf("%.0f", math.Ldexp(1, power))})
	}
	return a
}

func shortNumber(v float64) string {
	if v < 1000 {
		return readable.Number(v)
	}
	return strings.ReplaceAll(readable.SI(v, ""), " ", "")
}

// hairline is the middle of the pixel at v, where a line one pixel wide is sharp.
func hairline(v vg.Length) vg.Length { return snap(v-pixel/2) + pixel/2 }

func tickLength(t plot.Tick) vg.Length {
	if t.IsMinor() {
		return 2
	}
	return 4
}

// bottomAxis draws a along the line at height y.
func (s sheet) bottomAxis(a axis, y vg.Length) {
	y -= pixel / 2
	lines := polyline(pt(a.from, y), pt(a.to, y))
	for _, t := range a.ticks {
		x := hairline(a.at(t.Value))
		lines = append(lines, polyline(pt(x, y), pt(x, y-tickLength(t)))...)
		s.write(noteText, pt(x, y-10), centred, t.Label)
	}
	s.stroke(muted, pixel, lines)
	s.write(bodyText, pt((a.from+a.to)/2, y-23), centred, a.title)
}

// leftAxis draws a along the line at x, with its title at the sheet's margin.
func (s sheet) leftAxis(a axis, x vg.Length) {
	x -= pixel / 2
	lines := polyline(pt(x, a.from), pt(x, a.to))
	for _, t := range a.ticks {
		y := hairline(a.at(t.Value))
		lines = append(lines, polyline(pt(x, y), pt(x-tickLength(t), y))...)
		s.write(noteText, pt(x-6, y), flushRight, t.Label)
	}
	s.stroke(muted, pixel, lines)
	s.writeTurned(bodyText, pt(margin+3, (a.from+a.to)/2), centred, math.Pi/2, a.title)
}

// axes draws both, along the frame's bottom and left sides.
func (s sheet) axes(x, y axis) {
	s.bottomAxis(x, y.from)
	s.leftAxis(y, x.from)
}

// grid draws a line across the frame for each labelled tick.
func (s sheet) grid(x, y axis) {
	var lines vg.Path
	for _, t := range x.ticks {
		if at := hairline(x.at(t.Value)); !t.IsMinor() {
			lines = append(lines, polyline(pt(at, y.from), pt(at, y.to))...)
		}
	}
	for _, t := range y.ticks {
		if at := hairline(y.at(t.Value)); !t.IsMinor() {
			lines = append(lines, polyline(pt(x.from, at), pt(x.to, at))...)
		}
	}
	s.stroke(rule, pixel, lines)
}
