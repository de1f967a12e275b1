package viz

import (
	"fmt"
	"math"
	"strings"

	"npulab/internal/readable"
	"npulab/npu/timing/occupancy"
)

// The text forms of the plots, for terminals that show no images, fit 80 columns.
const (
	textColumns = 51
	textRows    = 12
	textMargin  = 11
)

// text draws a row for each lane.
func (t *timeline) text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%*s  %*s   busy  stalled\n", textMargin, "", textColumns, "")
	for _, l := range t.lanes {
		fmt.Fprintf(&b, "%*s │", textMargin, readable.Name(l.name, textMargin))
		for i := range textColumns {
			b.WriteRune(useRune(l.columns[i*len(l.columns)/textColumns : (i+1)*len(l.columns)/textColumns]))
		}
		fmt.Fprintf(&b, "│%6s %8s\n", l.busy, l.stalled)
	}
	return b.String() + t.time.text() + fmt.Sprintf("\n%*s  ▁▄█ busy   ░ stalled on another unit", textMargin, "")
}

func useRune(uses []occupancy.Use) rune {
	var busy, stalled float64
	for _, use := range uses {
		busy, stalled = busy+use.Busy/float64(len(uses)), stalled+use.Stalled/float64(len(uses))
	}
	switch {
	case stalled > max(busy, 0.25):
		return '░'
	case busy > 1e-9:
		return []rune("▁▂▃▄▅▆▇█")[min(7, int(busy*8))]
	}
	return ' '
}

// cell returns in which of n equal cells along the axis v lies. It may be outside them.
func (a axis) cell(v float64, n int) int {
	if v == a.max {
		return n - 1
	}
	return int(math.Floor(a.scale.Normalize(a.min, a.max, v) * float64(n)))
}

// text draws the axis below a frame of textColumns.
func (a axis) text() string {
	rule, labels := []rune(strings.Repeat("─", textColumns)), ""
	for _, tick := range a.ticks {
		if at := a.cell(tick.Value, textColumns); tick.Label != "" && at >= len(labels) && at < textColumns {
			rule[at] = '┬'
			labels = fmt.Sprintf("%-*s%s ", at, labels, tick.Label)
		}
	}
	indent := strings.Repeat(" ", textMargin+1)
	return indent + "└" + string(rule) + "\n" + indent + " " + strings.TrimRight(labels, " ") + "\n" + indent + " " + a.title
}

// text draws the roof, and a letter for each of the largest points.
func (r *roofline) text() string {
	var grid [textRows][]rune
	for row := range grid {
		grid[row] = []rune(strings.Repeat(" ", textColumns))
	}
	var ceilings [textRows]string
	put := func(column int, speed float64, mark rune) {
		if row := r.y.cell(speed, textRows); row >= 0 && row < textRows {
			grid[row][max(0, min(column, textColumns-1))] = mark
		}
	}
	for i, c := range r.roof.ceilings {
		for column := range textColumns {
			intensity := r.x.min * math.Pow(r.x.max/r.x.min, (float64(column)+0.5)/textColumns)
			if slope := intensity * r.roof.bandwidth; slope == 0 || slope >= c.speed {
				put(column, c.speed, '─')
			} else if i == 0 {
				put(column, slope, '·')
			}
		}
		if row := r.y.cell(c.speed, textRows); row >= 0 && row < textRows && ceilings[row] == "" {
			ceilings[row] = readable.Name(c.units, 14)
		}
	}
	const letters = "abcdefgh"
	var key string
	for i, p := range r.points {
		column, row := min(r.x.cell(min(p.intensity, r.x.max), textColumns), textColumns-1), r.y.cell(p.speed, textRows)
		mark := '+'
		if i < len(letters) {
			mark = rune(letters[i])
			key += fmt.Sprintf("\n%*s  %c %s: %s, %s of the time", textMargin, "", mark,
				readable.Name(p.name, 28), readable.SI(p.speed, "MAC/s"), readable.Percent(p.share, 1))
		}
		if row >= 0 && row < textRows && column >= 0 && !strings.ContainsRune(letters, grid[row][column]) {
			grid[row][column] = mark
		}
	}
	var ticks [textRows]string
	for _, tick := range r.y.ticks {
		if row := r.y.cell(tick.Value, textRows); tick.Label != "" && row >= 0 && row < textRows {
			ticks[row] = tick.Label
		}
	}
	text := fmt.Sprintf("%*s\n", textMargin, "MAC/s")
	for row := textRows - 1; row >= 0; row-- {
		text += strings.TrimRight(fmt.Sprintf("%*s │%s %s", textMargin, ticks[row], string(grid[row]), ceilings[row]), " ") + "\n"
	}
	return text + r.x.text() + key
}
