package viz

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/sim"
)

// mostSlopes is as many as can be told apart.
const mostSlopes = 6

// slope is the bandwidth of a memory level, or of several with the same.
type slope struct {
	memories  string
	bandwidth float64 // bytes a second
	// behindCache marks a slope that a point may lie above, by its hits.
	behindCache bool
	line        []vg.Point
	nameAt      vg.Point
	named       bool
}

func (l *slope) name() string {
	name := bodyText.fit(l.memories, 100) + ", " + readable.SI(l.bandwidth, "B/s")
	if l.behindCache {
		name += " if all miss"
	}
	return name
}

// newSlopes starts with the one that bounds all global traffic, if there is one.
func newSlopes(p *sim.Profile) (slopes []slope) {
	if globalBandwidth(p) == 0 {
		return nil
	}
	slopes = []slope{{bandwidth: globalBandwidth(p)}}
	for _, level := range p.Levels {
		bandwidth := level.BytesPerCycle * hertz(p)
		switch i := slices.IndexFunc(slopes, func(l slope) bool { return l.bandwidth == bandwidth }); {
		case i < 0:
			slopes = append(slopes, slope{memories: level.Name, bandwidth: bandwidth, behindCache: level.Kind == "global"})
		case slopes[i].memories == "":
			slopes[i].memories = level.Name
		default:
			slopes[i].memories += ", " + level.Name
		}
	}
	slopes[0].memories = cmp.Or(slopes[0].memories, "global memory")
	return slopes[:min(len(slopes), mostSlopes)]
}

// place runs the slope up to the speed top, or to the edge of the frame.
func (l *slope) place(x, y axis, top float64, room *space) {
	if low, high := max(x.min, y.min/l.bandwidth), min(x.max, top/l.bandwidth); low < high {
		l.line = []vg.Point{pt(x.at(low), y.at(low*l.bandwidth)), pt(x.at(high), y.at(high*l.bandwidth))}
		room.take(trail(l.line[0], l.line[1], 1)...)
	}
}

// placeName looks along the slope for a free place, and failing that for one that only lines cross.
func (l *slope) placeName(room *space) {
	if l.line == nil {
		return
	}
	run := l.line[1].Sub(l.line[0])
	along := run.Scale(1 / distance(l.line[0], l.line[1]))
	half := along.Scale(bodyText.width(l.name()) / 2)
	blocked := func(r vg.Rectangle) bool { return !room.free(r) }
	unreadable := func(r vg.Rectangle) bool { return room.crossesText(r) || !contains(room.frame, r) }
	for _, refuses := range []func(vg.Rectangle) bool{blocked, unreadable} {
		for _, side := range []vg.Length{7.5, -7.5} {
			for _, share := range []vg.Length{0.5, 0.35, 0.65, 0.2, 0.8} {
				at := l.line[0].Add(run.Scale(share)).Add(pt(-along.Y, along.X).Scale(side))
				if cover := trail(at.Sub(half), at.Add(half), 3.5); !slices.ContainsFunc(cover, refuses) {
					l.nameAt, l.named = at, true
					room.takeForText(cover...)
					return
				}
			}
		}
	}
}

func (l *slope) paintName(s sheet, st style) {
	if l.named {
		run := l.line[1].Sub(l.line[0])
		s.writeTurned(st, l.nameAt, centred, math.Atan2(float64(run.Y), float64(run.X)), l.name())
	}
}
