package viz

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/npu/timing"
	"npulab/sim"
)

// cause is a way to spend time, as a stall breakdown shows it.
type cause struct {
	name, meaning string
	color         color.NRGBA
	mark          string // in the text form
}

// causes are in the order of a bar's parts.
var causes = []cause{
	{string(timing.Working), "working", blue, "█"},
	{string(timing.Bandwidth), "at a memory's bandwidth", orange, "▓"},
	{string(timing.Contention), "behind other traffic", vermilion, "▒"},
	{string(timing.Blocked), "waiting for a unit", purple, "░"},
	{string(timing.Latency), "latency", sky, "~"},
	{"launch", "launch", neutral, "·"},
	{"idle", "idle", idleColor, " "},
}

// Stalls draws what [sim.Why] found: a bar for the critical path and one for each
// unit in use, each as long as the run, and divided by what the time went on.
func Stalls(r *sim.Reasons) *Plot {
	b, err := newBreakdown(r)
	if err != nil {
		return failed("stall breakdown", err)
	}
	return b.plot(b.top()+headerHeight, b.paint, b.text)
}

type breakdown struct {
	heading
	bars []bar // the critical path first
}

type bar struct {
	name  string
	parts []barPart
}

type barPart struct {
	cause int
	who   string // the unit or the memory, if any
	share float64
}

func (b *bar) add(part barPart) {
	if i := slices.IndexFunc(b.parts, func(p barPart) bool { return p.cause == part.cause && p.who == part.who }); i >= 0 {
		b.parts[i].share += part.share
	} else {
		b.parts = append(b.parts, part)
	}
}

func newBreakdown(r *sim.Reasons) (*breakdown, error) {
	if r == nil || r.TotalCycles <= 0 {
		return nil, errors.New("there is no time to explain; sim.Why gives the reasons for a program")
	}
	b := &breakdown{bars: []bar{{name: "critical path"}}, heading: heading{
		title:    fmt.Sprintf("Simulated stalls of %s on %s", readable.Name(r.Model, 40), readable.Name(r.Device, 30)),
		subtitle: readable.Plural(r.TotalCycles, "cycle") + "; only a saving on the critical path shortens the run",
	}}
	for i, s := range slices.Concat(r.CriticalPath, r.Units) {
		part := barPart{slices.IndexFunc(causes, func(c cause) bool { return c.name == s.Cause }), s.On, float64(s.Cycles) / float64(r.TotalCycles)}
		if part.cause < 0 || part.share < 0 || part.share > 1 {
			return nil, fmt.Errorf("unit %q spends %d of %d cycles on %q; call sim.Why again", s.Unit, s.Cycles, r.TotalCycles, s.Cause)
		}
		if i < len(r.CriticalPath) {
			part.who = s.Unit
		} else if len(b.bars) == 1 || b.bars[len(b.bars)-1].name != s.Unit {
			b.bars = append(b.bars, bar{name: s.Unit})
		}
		if len(b.bars) > maxUnits+1 {
			return nil, fmt.Errorf("there are more than %d units", maxUnits)
		}
		b.bars[len(b.bars)-1].add(part)
	}
	for _, row := range b.bars {
		slices.SortStableFunc(row.parts, func(p, q barPart) int { return cmp.Or(p.cause-q.cause, cmp.Compare(q.share, p.share)) })
	}
	return b, nil
}

// pathGap sets the critical path apart from the units.
const pathGap vg.Length = 8

func (b *breakdown) top() vg.Length {
	return axisHeight + keyHeight + margin/2 + 6 + pathGap + lanePitch*vg.Length(len(b.bars)) - (lanePitch - laneHeight)
}

func (b *breakdown) paint(s sheet) {
	names := widest(bodyText, 90, b.bars, func(row bar) string { return row.name })
	x := rangeAxis("share of the run (%); a part names the unit or the memory that it is due to", 0, 100, snap(margin+names+6), figureWidth-margin-4)
	y, used := b.top()-laneHeight, map[int]bool{}
	for i, row := range b.bars {
		s.write(bodyText, pt(x.from-6, y+laneHeight/2), flushRight, bodyText.fit(row.name, 90))
		done := 0.0
		for _, part := range row.parts {
			from, to := snap(x.at(100*min(done, 1))), snap(x.at(100*min(done+part.share, 1)))
			part.paint(s, box(from, y, to-from, laneHeight))
			done, used[part.cause] = done+part.share, true
		}
		if y -= lanePitch; i == 0 {
			y -= pathGap
		}
	}
	s.bottomAxis(x, y+lanePitch-4)
	var keys []key
	for i, c := range causes {
		if used[i] {
			keys = append(keys, swatch(c.meaning, c.color))
		}
	}
	s.legend(pt(margin, margin), keys)
}

func (p barPart) paint(s sheet, in vg.Rectangle) {
	if in.Size().X > 2*pixel {
		in.Max.X -= pixel
	}
	s.fill(causes[p.cause].color, in.Path())
	st, share := labelText, readable.Percent(p.share, 1)
	if causes[p.cause].color == blue {
		st.color = paper
	}
	for _, text := range []string{strings.TrimSpace(st.fit(p.who, 90) + " " + share), share} {
		if st.width(text)+4 <= in.Size().X {
			s.write(st, middle(in), centred, text)
			return
		}
	}
}

func (b *breakdown) text() string {
	var lines, keys []string
	for _, row := range b.bars {
		line, done, cells := "", 0.0, 0
		for _, part := range row.parts {
			done = min(done+part.share, 1)
			end := int(done*textColumns + 0.5)
			line, cells = line+strings.Repeat(causes[part.cause].mark, end-cells), end
		}
		lines = append(lines, fmt.Sprintf("%13s │%-*s│", readable.Name(row.name, 13), textColumns, line))
	}
	for _, c := range causes[:len(causes)-1] {
		keys = append(keys, c.mark+" "+c.name)
	}
	return strings.Join(append(lines, "  "+strings.Join(keys, "  ")), "\n")
}
