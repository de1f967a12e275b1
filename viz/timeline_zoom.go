package viz

import (
	"fmt"

	"npulab/internal/readable"
	"npulab/sim"
	"npulab/viz/internal/zoom"
)

// zoomable is the timeline for a browser, in the picture's colours.
func (t *timeline) zoomable(p *sim.Profile) *zoom.Timeline {
	z := &zoom.Timeline{Title: t.title, Subtitle: t.subtitle, Hertz: hertz(p), Cycles: p.TotalCycles, Ops: []zoom.Op{}}
	for _, l := range t.lanes {
		z.Lanes = append(z.Lanes, zoom.Lane{Name: l.name, Kind: l.kind})
	}
	for _, g := range t.ops.segments {
		op := p.Ops[g.index]
		detail := fmt.Sprintf("%s, %s-bound", readable.Name(op.Type, 40), readable.Name(op.Bound, 10))
		if op.MACs > 0 {
			detail += ", " + readable.SI(float64(op.MACs), "MAC")
		}
		if op.Bytes > 0 {
			detail += ", " + readable.SI(float64(op.Bytes), "B") + " of traffic"
		}
		color := fmt.Sprintf("#%02x%02x%02x", g.color.R, g.color.G, g.color.B)
		z.Ops = append(z.Ops, zoom.Op{Name: readable.Name(op.Name, 120), Detail: detail, Color: color, Cycles: op.Cycles})
	}
	z.Pack(&p.Timeline, t.indexes)
	return z
}

// ScriptSource is the script-src of a Content-Security-Policy that allows only the zoomable timeline's script.
func ScriptSource() string { return zoom.ScriptSource() }
