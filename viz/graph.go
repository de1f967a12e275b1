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
	"npulab/npu"
)

const (
	// mostNodes keeps the picture to a few screens.
	mostNodes             = 120
	nodePitch   vg.Length = 20
	nodeHeight  vg.Length = 11
	trackWidth  vg.Length = 70
	tracksWidth vg.Length = 240
	// leastBoxTrack is the narrowest track on which a node is a box that holds its operator's name.
	leastBoxTrack vg.Length = 44
)

// Graph draws a model from top to bottom, a node to a row, with each node's name, result and
// weights. Work on weights alone has no row. Of a large model it draws the first 120 nodes.
func Graph(g *npu.Graph) *Plot {
	if g == nil {
		return failed("graph", errors.New("the graph is nil; npu.NewGraph and models.Load make one"))
	}
	if err := g.Err(); err != nil {
		return failed("graph", err)
	}
	d := newDiagram(g)
	return d.plot(d.height(), d.paint, d.text)
}

type diagram struct {
	heading
	nodes  []node
	tracks int
}

// node is a row. Its result runs down its track, to the row lastUse.
type node struct {
	name, op, result string
	color            color.NRGBA
	weightBytes      int64
	inputs           []int
	track, lastUse   int
}

func newDiagram(g *npu.Graph) *diagram {
	d := &diagram{heading: heading{title: "Graph of " + readable.Name(g.Name(), 60)}}
	rows, counted := map[*npu.Value]int{}, map[*npu.Value]bool{}
	var weights int64
	for i, v := range rowOrder(g) {
		n := node{name: cmp.Or(v.Source().Name, v.Name()), op: v.Op().Name, result: fmt.Sprintf("%v%v", v.DType(), v.Shape()), color: nodeColor(v.Op()), lastUse: i}
		if v.Op().Kind == npu.KindConst {
			n.weightBytes = newWeights(v, counted)
		}
		for _, in := range v.Inputs() {
			if row, ok := rows[in]; ok {
				n.inputs, d.nodes[row].lastUse = append(n.inputs, row), i
			} else {
				n.weightBytes += newWeights(in, counted)
			}
		}
		rows[v], d.nodes, weights = i, append(d.nodes, n), weights+n.weightBytes
	}
	for _, out := range g.Outputs() {
		if row, ok := rows[out.Value]; ok {
			d.nodes[row].lastUse = len(d.nodes)
			d.nodes = append(d.nodes, node{name: out.Name, op: "Output", result: d.nodes[row].result, color: neutral, inputs: []int{row}})
		}
	}
	d.subtitle = fmt.Sprintf("%s, with %s of weights", readable.Plural(int64(len(d.nodes)), "node"), readable.SI(float64(weights), "B"))
	if len(d.nodes) > mostNodes {
		d.nodes, d.subtitle = slices.Clone(d.nodes[:mostNodes]), fmt.Sprintf("%s; the first %d are drawn", d.subtitle, mostNodes)
	}
	d.assignTracks()
	return d
}

// rowOrder lists the nodes that depend on an input, or all if there is none.
// An input comes just before its first use, so that it holds no track until then.
func rowOrder(g *npu.Graph) (order []*npu.Value) {
	inputs := g.Inputs()
	varies, waiting := map[*npu.Value]bool{}, map[*npu.Value]bool{}
	for _, v := range inputs {
		varies[v], waiting[v] = true, true
	}
	admit := func(values []*npu.Value) {
		for _, v := range values {
			if waiting[v] {
				order, waiting[v] = append(order, v), false
			}
		}
	}
	for _, v := range g.Nodes() {
		if len(inputs) == 0 || slices.ContainsFunc(v.Inputs(), func(in *npu.Value) bool { return varies[in] }) {
			admit(v.Inputs())
			order, varies[v] = append(order, v), true
		}
	}
	admit(inputs)
	return order
}

// newWeights is the size of the constants behind v that have not been counted yet.
func newWeights(v *npu.Value, counted map[*npu.Value]bool) (bytes int64) {
	if counted[v] {
		return 0
	}
	if counted[v] = true; v.Op().Kind == npu.KindConst {
		return int64(v.DType().Bytes(v.Shape().Len()))
	}
	for _, in := range v.Inputs() {
		bytes += newWeights(in, counted)
	}
	return bytes
}

func nodeColor(op *npu.Op) color.NRGBA {
	switch {
	case op.Kind == npu.KindInput || op.Kind == npu.KindConst:
		return neutral
	case op.Kind == npu.KindDot || slices.Contains([]string{"MatMul", "QMatMul", "Conv", "QConv"}, op.Name):
		return blue
	case op.Kind == npu.KindElementwise:
		return orange
	case op.Kind == npu.KindView || op.Kind == npu.KindConcat:
		return green
	}
	return purple
}

// assignTracks keeps a chain straight: a node takes over the track of an operand that ends there.
func (d *diagram) assignTracks() {
	var heldUntil []int
	for i := range d.nodes {
		n := &d.nodes[i]
		if n.track = slices.Index(heldUntil, i); n.track < 0 || i == 0 {
			n.track = slices.IndexFunc(heldUntil, func(row int) bool { return row < i })
		}
		if n.track < 0 {
			n.track, heldUntil = len(heldUntil), append(heldUntil, 0)
		}
		heldUntil[n.track] = n.lastUse
	}
	d.tracks = max(len(heldUntil), 1)
}

func (d *diagram) height() vg.Length {
	return headerHeight + keyHeight + nodePitch*vg.Length(len(d.nodes)) + keyHeight + margin
}

func (d *diagram) paint(s sheet) {
	const resultWidth, weightsWidth vg.Length = 115, 45
	pitch, top := min(trackWidth, tracksWidth/vg.Length(d.tracks)), s.Max.Y-headerHeight-keyHeight
	at := func(track, row int) vg.Point {
		return pt(hairline(margin+pitch*(vg.Length(track)+0.5)), top-nodePitch*(vg.Length(row)+0.5))
	}
	nameX, weightsX := margin+pitch*vg.Length(d.tracks)+12, figureWidth-margin
	resultX := weightsX - weightsWidth - resultWidth
	s.write(noteText, pt(nameX, top+6), flushLeft, "name")
	s.write(noteText, pt(resultX, top+6), flushLeft, "result")
	s.write(noteText, pt(weightsX-3, top+6), flushRight, "weights")
	for i := 0; i < len(d.nodes); i += 2 {
		s.fill(wash, box(margin, top-nodePitch*vg.Length(i+1), figureWidth-2*margin, nodePitch).Path())
	}
	for i, n := range d.nodes {
		for _, in := range n.inputs {
			s.edge(at(d.nodes[in].track, in), at(n.track, i), d.nodes[in].track-n.track, pitch >= leastBoxTrack)
		}
		if n.lastUse >= len(d.nodes) {
			s.stroke(neutral, 0.8, polyline(at(n.track, i), pt(at(n.track, i).X, top-nodePitch*vg.Length(len(d.nodes)))), 2, 2)
		}
	}
	for i, n := range d.nodes {
		centre, name := at(n.track, i), n.name
		if pitch >= leastBoxTrack {
			outline := box(centre.X-pitch/2+3, centre.Y-nodeHeight/2, pitch-6, nodeHeight).Path()
			s.fill(tint(n.color, 0.25), outline)
			s.stroke(n.color, 1, outline)
			s.write(labelText, centre, centred, labelText.fit(n.op, pitch-8))
		} else {
			s.fill(n.color, circle(centre, 3))
			name = n.op + "  " + name
		}
		s.write(labelText, pt(nameX, centre.Y), flushLeft, labelText.fit(name, resultX-nameX-8))
		s.write(labelText, pt(resultX, centre.Y), flushLeft, labelText.fit(n.result, resultWidth))
		if n.weightBytes > 0 {
			s.write(labelText, pt(weightsX-3, centre.Y), flushRight, readable.SI(float64(n.weightBytes), "B"))
		}
	}
	s.legend(pt(margin, margin), []key{swatch("matrix product", blue), swatch("element-wise", orange), swatch("layout", green), swatch("other", purple), swatch("input or output", neutral)})
}

// edge runs down its own track, and crosses to the other in the gap above the node that it feeds.
// The more tracks apart they are, the higher it crosses, so that two operands' edges stay apart.
func (s sheet) edge(from, to vg.Point, apart int, boxed bool) {
	tip, far := to, vg.Length(min(max(apart, -apart), 3))
	if boxed {
		tip.Y += nodeHeight/2 + 0.5
		tip.X += vg.Length(cmp.Compare(apart, 0)) * (21 - 5*far)
		s.fill(muted, polygon(tip, tip.Add(pt(-1.8, 3)), tip.Add(pt(1.8, 3))))
	}
	turn := hairline(to.Y + 8 + 2*min(far, 2.5))
	s.stroke(muted, 0.8, polyline(from, pt(from.X, turn), pt(tip.X, turn), tip.Add(pt(0, 1))))
}

func (d *diagram) text() string {
	var lines []string
	for i, n := range d.nodes {
		line := fmt.Sprintf("%3d %-12s %-24s %-22s", i, readable.Name(n.op, 12), readable.Name(n.name, 24), readable.Name(n.result, 22))
		if len(n.inputs) > 0 {
			line += " ← " + readable.Name(strings.Trim(fmt.Sprint(n.inputs), "[]"), 13)
		}
		lines = append(lines, strings.TrimRight(line, " "))
	}
	return strings.Join(lines, "\n")
}
