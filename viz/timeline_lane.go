package viz

import (
	"image/color"
	"iter"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"npulab/npu/timing/occupancy"
)

// roundingError is a share too small to be anything else.
const roundingError = 1e-9

var idleColor = rgb(0xf3f4f6)

// paintLane covers the lane in the stall's pattern, then lays busy time over it
// from below and idle time from above, as a canvas cannot clip to a shape.
func paintLane(s sheet, area vg.Rectangle, columns []occupancy.Use, colors []color.NRGBA) {
	busy, active := make([]vg.Length, len(columns)), make([]vg.Length, len(columns))
	stalls := false
	for i, use := range columns {
		busy[i], active[i] = stack(use)
		stalls = stalls || active[i] > busy[i]
	}
	if stalls {
		paintStall(s, area)
		s.fill(idleColor, skyline(area.Min, active, laneHeight))
	} else {
		s.fill(idleColor, area.Path())
	}
	for first, end := range runs(colors) {
		s.fill(colors[first], skyline(area.Min.Add(pt(vg.Length(first)*pixel, 0)), busy[first:end], 0))
	}
}

// runs yields the start and end of each run of equal items.
func runs[T comparable](items []T) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for first, end := 0, 0; first < len(items); first = end {
			for end < len(items) && items[end] == items[first] {
				end++
			}
			if !yield(first, end) {
				return
			}
		}
	}
}

// steady averages the stretches in which the work flickers from column to column,
// as it does in a short loop that was stepped rather than repeated. The columns are one operator's.
func steady(columns []occupancy.Use) {
	for stretch := range slices.Chunk(columns, 2*finestPeriod) {
		var sum occupancy.Use
		turns, slope := 0, 0.0
		for i, use := range stretch {
			sum.Busy, sum.Stalled = sum.Busy+use.Busy, sum.Stalled+use.Stalled
			if change := use.Busy - stretch[max(i-1, 0)].Busy; math.Abs(change) > roundingError {
				if change*slope < 0 {
					turns++
				}
				slope = change
			}
		}
		for i := 0; turns >= 2 && i < len(stretch); i++ {
			stretch[i] = occupancy.Use{Busy: sum.Busy / float64(len(stretch)), Stalled: sum.Stalled / float64(len(stretch))}
		}
	}
}

// sharpen gives a column in which one long span meets another to the span that
// has more of it. Shared by height, it would put a step in the edge.
func sharpen(columns []occupancy.Use) []occupancy.Use {
	states := func(u occupancy.Use) []float64 { return []float64{u.Busy, u.Stalled, 1 - u.Busy - u.Stalled} }
	sole := func(u occupancy.Use) int {
		return slices.IndexFunc(states(u), func(share float64) bool { return share > 1-roundingError })
	}
	sharp := slices.Clone(columns)
	for i := 1; i < len(columns)-1; i++ {
		left, right, shares := sole(columns[i-1]), sole(columns[i+1]), states(columns[i])
		switch {
		case left < 0 || right < 0 || left == right || shares[left]+shares[right] < 1-roundingError:
		case shares[left] >= shares[right]:
			sharp[i] = columns[i-1]
		default:
			sharp[i] = columns[i+1]
		}
	}
	return sharp
}

// stack returns the heights at which a column's busy and stalled parts end. Work,
// however brief, gets a pixel, so that a unit in light use does not look unused.
func stack(use occupancy.Use) (busy, active vg.Length) {
	height := func(share float64) vg.Length { return snap(laneHeight * vg.Length(math.Max(0, math.Min(1, share)))) }
	if busy = height(use.Busy); use.Busy > roundingError {
		busy = max(busy, pixel)
	}
	return busy, max(busy, height(use.Busy+use.Stalled))
}

// skyline is the shape between the height base and the given heights, which are a pixel wide each.
func skyline(origin vg.Point, heights []vg.Length, base vg.Length) vg.Path {
	var corners []vg.Point
	level := base
	for i := range len(heights) + 1 {
		next := base
		if i < len(heights) {
			next = heights[i]
		}
		if next != level {
			x := vg.Length(i) * pixel
			corners, level = append(corners, origin.Add(pt(x, level)), origin.Add(pt(x, next))), next
		}
	}
	return polygon(corners...)
}

// paintStall hatches an area, so that a stall shows without colour too.
func paintStall(s sheet, area vg.Rectangle) {
	const pitch, stripe = 3.5, 0.9
	s.fill(tint(muted, 0.2), area.Path())
	var stripes vg.Path
	low, high, lean := area.Min.Y, area.Max.Y, area.Size().Y
	for x := area.Min.X - lean; x < area.Max.X; x += pitch {
		corners := []vg.Point{pt(x, low), pt(x+stripe, low), pt(x+stripe+lean, high), pt(x+lean, high)}
		stripes = append(stripes, polygon((&draw.Canvas{Rectangle: area}).ClipPolygonX(corners)...)...)
	}
	s.fill(tint(muted, 0.75), stripes)
}
