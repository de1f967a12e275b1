package tflite

import (
	"math"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/models/internal/reading"
)

// detector is the end of an SSD: it decodes boxes, and keeps the best that do not overlap.
// Its results have a fixed size, and are zero after the last detection.
type detector struct {
	*node
	settings  map[string]float64
	corners   *npu.Value // [boxes, 4]: top, left, bottom, right
	threshold float64    // of a score
}

const maxDetections = 1 << 12

func detect(n *node) *npu.Value {
	d := &detector{node: n, settings: flexBuffer(n.stored.bytes(operatorCustomOptions)).numbers()}
	encoded, logits, anchors := n.ofRank(0, 3).Shape(), n.ofRank(1, 3).Shape(), n.ofRank(2, 2).Shape()
	boxes, classes, slots := encoded[1], d.count("num_classes", logits[2]), d.count("max_detections", maxDetections)
	if encoded[0] != 1 || logits[0] != 1 || encoded[2] < 4 || logits[1] != boxes || anchors[0] != boxes || anchors[1] != 4 || logits[2] > classes+1 {
		refuse("it takes boxes [1, n, 4], scores [1, n, %d or %d] and anchors [n, 4], not %v, %v and %v", classes, classes+1, encoded, logits, anchors)
	}
	d.threshold = d.setting("nms_score_threshold")
	d.decode(withoutAxes(n.reals(n.input(0)), 0), n.reals(n.input(2)))
	scores := reading.Slice(withoutAxes(n.reals(n.input(1)), 0), 1, logits[2]-classes, classes, 1) // without the background

	choose, perBox := d.byBestClass, d.count("max_classes_per_detection", maxDetections)
	if d.settings["use_regular_nms"] != 0 {
		choose = d.byEachClass
	}
	box, class, score, best := choose(scores, slots, min(perBox, classes))
	found := npu.Cast(n.graph.Apply("LessOrEqual", nil, scalar(best, d.threshold), best), npu.F32)
	listed := func(v *npu.Value, trailing ...int) *npu.Value { // It takes [detections, classes of each, numbers].
		v = npu.Mul(npu.Broadcast(v, best.Shape()[0], class.Shape()[1], valid(v).Shape()[2]), withAxis(found, 2))
		if d.settings["use_regular_nms"] == 0 {
			v = reading.PadAxis(v, 1, 0, perBox-class.Shape()[1])
		}
		v = valid(npu.Reshape(v, append([]int{1, -1}, trailing...)...))
		return reading.PadAxis(v, 1, 0, slots*perBox-v.Shape()[1])
	}
	return n.setOutputs(listed(npu.Gather(d.corners, box, 0), 4), listed(withAxis(npu.Cast(valid(class), npu.F32), 2)), listed(withAxis(valid(score), 2)),
		npu.Reshape(npu.ReduceSum(found, 0), 1))
}

func (d *detector) setting(name string) float64 {
	v, ok := d.settings[name]
	if v = npu.F32.Round(v); !ok || math.IsNaN(v) {
		reading.RefuseDamaged("its options have no number for %s", name)
	}
	return v
}

func (d *detector) count(name string, limit int) int {
	v := d.setting(name)
	if v < 1 || v > float64(limit) {
		refuse("its %s is %v, but must be from 1 to %d", name, v, limit)
	}
	return int(v)
}

// pairOf takes the first or the second two of the last axis.
func pairOf(x *npu.Value, second int) *npu.Value { return npu.Slice(x, -1, 2*second, 2, 1) }

// decode takes centres and sizes that are relative to those of the anchors.
func (d *detector) decode(encoded, anchors *npu.Value) {
	scaled := func(second int, names ...string) *npu.Value {
		return npu.Div(pairOf(encoded, second), along(d.graph, npu.F32, lists.Map(names, d.setting), 0))
	}
	centres := npu.Add(npu.Mul(scaled(0, "y_scale", "x_scale"), pairOf(anchors, 1)), pairOf(anchors, 0))
	halves := npu.Mul(npu.Mul(npu.Exp(scaled(1, "h_scale", "w_scale")), scalar(anchors, 0.5)), pairOf(anchors, 1))
	d.corners = valid(npu.Concat(1, npu.Sub(centres, halves), npu.Add(centres, halves)))
}

func (d *detector) top(x *npu.Value, k int) *npu.Value {
	return valid(d.graph.Apply("TopK", npu.Attrs{"axis": 1, "k": k, "largest": 1}, x))
}

// byBestClass lets boxes of all classes suppress each other, and lists several classes for each.
// Like [detector.byEachClass], it gives a row for each detection.
func (d *detector) byBestClass(scores *npu.Value, slots, perBox int) (box, class, score, best *npu.Value) {
	box, best = d.suppress(npu.Transpose(npu.ReduceMax(scores, 1)), slots)
	box, best = npu.Transpose(box), npu.Transpose(best)
	class = d.top(npu.Gather(scores, withoutAxes(box, 1), 0), perBox)
	places := npu.Add(npu.Mul(box, scalar(box, float64(scores.Shape()[1]))), class)
	return box, class, npu.Gather(npu.Reshape(scores, -1), places, 0), best
}

// byEachClass suppresses within each class, and then takes the best of all.
func (d *detector) byEachClass(scores *npu.Value, slots, _ int) (box, class, score, best *npu.Value) {
	const name, fallback = "detections_per_class", 100
	if _, given := d.settings[name]; !given {
		d.settings[name] = fallback
	}
	box, best = d.suppress(npu.Transpose(scores), min(slots, d.count(name, math.MaxInt32)))
	places := npu.Transpose(d.top(npu.Reshape(best, 1, -1), min(slots, best.Shape().Len())))
	class = npu.Div(places, scalar(places, float64(best.Shape()[1])))
	best = npu.Gather(npu.Reshape(best, -1), places, 0)
	return npu.Gather(npu.Reshape(box, -1), places, 0), class, best, best
}

// suppress takes the best box of each row of scores, strikes out those that overlap it, and goes on so.
// It gives up to count boxes for each row, and their scores. One below the threshold stands for none.
func (d *detector) suppress(scores *npu.Value, count int) (boxes, best *npu.Value) {
	total := valid(scores).Shape()[1]
	side := func(corners *npu.Value, i int) *npu.Value { return npu.Slice(corners, 1, i, 1, 1) }
	area := func(top, left, bottom, right *npu.Value) *npu.Value {
		return npu.Mul(npu.ReLU(npu.Sub(bottom, top)), npu.ReLU(npu.Sub(right, left)))
	}
	all := reading.Tabulate(4, func(i int) *npu.Value { return npu.Transpose(side(d.corners, i)) })
	areas, places := area(all[0], all[1], all[2], all[3]), along(d.graph, npu.I32, reading.Tabulate(total, func(i int) int { return i }), 0)
	struck, limit := scalar(scores, 2*min(d.threshold, 0)-1), scalar(scores, d.setting("nms_iou_threshold"))
	var chosen, their []*npu.Value
	for range min(count, total) {
		box := npu.ArgMax(scores, 1)
		chosen, their = append(chosen, box), append(their, npu.ReduceMax(scores, 1))
		corners := npu.Gather(d.corners, withoutAxes(box, 1), 0)
		top, left, bottom, right := side(corners, 0), side(corners, 1), side(corners, 2), side(corners, 3)
		shared := area(npu.Max(top, all[0]), npu.Max(left, all[1]), npu.Min(bottom, all[2]), npu.Min(right, all[3]))
		union := npu.Sub(npu.Add(area(top, left, bottom, right), areas), shared)
		union = npu.Where(npu.Less(scalar(union, 0), union), union, scalar(union, 1))
		scores = npu.Where(npu.Less(limit, npu.Div(shared, union)), struck, scores)
		scores = npu.Where(npu.Equal(places, npu.Cast(box, npu.I32)), struck, scores)
		d.budget.PayFor(valid(scores))
	}
	return reading.Concat(1, chosen), reading.Concat(1, their)
}
