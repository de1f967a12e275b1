package rewrite

import (
	"encoding/binary"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/layout"
)

const (
	// The scores are judged in cells: at most mostBands down and mostCells across, and none smaller than leastCell.
	mostBands, mostCells, leastCell = 32, 128, 32
	// mostRuns is how many kernels a band may have for each tensor of keys.
	mostRuns = 4
	// leastApart is how many keys repay a kernel of their own, which reads no mask but must pass its state on through memory.
	leastApart = 2048
	// A mask hides a key by adding hiding or less, which is the least f16. If it adds a finite number, that
	// works only beside a key to which it adds showing or more: a row that is all masked attends to every key.
	hiding, showing = -65504, -1024
)

// SkipMasked cuts the queries of a fused attention into bands, each of which takes only the keys that its mask may show.
// Where the mask shows all keys, it is left out. Every kernel is still a rectangle, so the cores have equal
// work and loops have steady states. The bands are written into the graph, which so says what is skipped.
func SkipMasked(g *Graph) error {
	if !slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Name == OnlineAttention }) {
		return nil
	}
	plans := map[string]banding{}
	return g.rewriteAttentions(func(a *attentions, v *npu.Value) *npu.Value {
		if v.Op().Name != OnlineAttention || v.Attrs().Int("partial") != 0 {
			return nil
		}
		m := a.survey(v)
		if m == nil {
			return nil
		}
		key := m.key()
		plan, known := plans[key]
		if !known {
			plan = m.choose()
			plans[key] = plan
		}
		return m.build(plan)
	})
}

// cell is what the masks do in a window of the scores.
type cell struct {
	hidden bool
	// active has a bit for each step that is not idle there.
	active uint64
}

// maskMap has the cells of an attention's pieces.
type maskMap struct {
	*attentions
	last   *npu.Value // of the chain
	pieces []*piece
	// height is that of a cell. By piece, widths has that of a cell, and cells has them by rows.
	height int
	widths []int
	cells  [][][]cell
}

// survey returns nil if there is nothing to skip.
func (a *attentions) survey(last *npu.Value) *maskMap {
	m := &maskMap{attentions: a, last: last}
	for v := last; v != nil; _, _, _, v = npu.AttentionOperands(v.Inputs()) {
		m.pieces = slices.Insert(m.pieces, 0, a.pieceIn(v))
	}
	if a.Pinned(m.pieces[0].sources(last)) { // a pin describes one kernel
		return nil
	}
	queries, skips, finite := m.pieces[0].queries(), false, false
	for m.height = leastCell; m.height*mostBands < queries; {
		m.height *= 2
	}
	for _, p := range m.pieces {
		width, cells := layout.RoundUp(layout.CeilDiv(p.keys(), mostCells), m.height), [][]cell(nil)
		if !slices.ContainsFunc(p.steps, scoringStep.isMask) {
			width = p.keys()
		}
		for query := 0; query < queries; query += m.height {
			var row []cell
			for key := 0; key < p.keys(); key += width {
				w := p.window(query, min(m.height, queries-query), key, min(width, p.keys()-key))
				most := a.bias(p, w).hi
				row = append(row, cell{most <= hiding, a.activeSteps(p, w)})
				skips, finite = skips || most <= hiding, finite || most <= hiding && !math.IsInf(most, -1)
			}
			cells = append(cells, row)
		}
		m.widths, m.cells = append(m.widths, width), append(m.cells, cells)
	}
	if !skips || finite && !m.seesOwnKeys(0, queries) {
		return nil
	}
	return m
}

// pieceIn reads the piece of an online attention, with its operands in the new graph.
func (a *attentions) pieceIn(v *npu.Value) *piece {
	scores, values, scales, _ := npu.AttentionOperands(v.Inputs())
	path := a.scoringPath(scores)
	dot := path[len(path)-1]
	p := &piece{dot: dot, q: dot.Inputs()[0], k: dot.Inputs()[1], values: values, scales: scales, block: v.Attrs().Int("block")}
	for i, node := range slices.Backward(path[:len(path)-1]) {
		p.steps = append(p.steps, scoringStep{node, lists.Map(node.Inputs(), func(in *npu.Value) *npu.Value {
			if in == path[i+1] {
				return nil
			}
			return in
		})})
	}
	return p.mapped(a.renamed, a.renamed)
}

// isMask reports whether a step adds something to the scores, or chooses between them and something else.
func (s scoringStep) isMask() bool {
	switch in := s.operands; s.node.Op().Name {
	case "Add":
		return in[0] != nil || in[1] != nil
	case "Sub":
		return in[1] != nil
	case "Where":
		return in[0] != nil
	}
	return false
}

// bias bounds what the masks add to a window of the scores.
func (a *attentions) bias(p *piece, w window) (bias interval) {
	for _, s := range p.steps {
		name := s.node.Op().Name
		scales := name == "Mul" && (s.operands[0] != nil || s.operands[1] != nil) || name == "Cast" || name == "Saturate"
		switch {
		case s.isMask() || scales && bias != interval{}:
			bias = applyTo(s.node, lists.Map(s.operands, func(v *npu.Value) interval {
				if v == nil {
					return bias
				}
				return a.known.of(v, w.broadcastFrom(v.Shape(), p.rank()))
			})).in(s.node.DType())
		case bias != interval{}:
			bias = anything
		}
	}
	return bias
}

func (a *attentions) activeSteps(p *piece, w window) (active uint64) {
	for i, s := range p.steps {
		if !a.isIdle(s, w, p.rank()) {
			active |= 1 << i
		}
	}
	return active
}

// seesOwnKeys reports whether each of some queries is sure to see a key. It looks on the diagonals from the corners.
func (m *maskMap) seesOwnKeys(first, count int) bool {
	for _, p := range m.pieces {
		for _, key := range []int{first, first + p.keys() - p.queries()} {
			if key = max(0, min(key, p.keys()-1)); m.bias(p, p.window(first, count, key, 1)).lo >= showing {
				return true
			}
		}
	}
	return count > 1 && m.seesOwnKeys(first, count/2) && m.seesOwnKeys(first+count/2, count-count/2)
}

// key is equal for attentions that are best cut alike.
func (m *maskMap) key() string {
	var key []byte
	for i, p := range m.pieces {
		key = append(lists.AppendKey(key, p.block), m.isolate(p).Key()...)
		for _, c := range slices.Concat(m.cells[i]...) {
			if key = binary.AppendUvarint(key, c.active); c.hidden {
				key = append(key, 0x80, 0)
			}
		}
	}
	return string(key)
}

// banding is a way to cut an attention.
type banding struct {
	// rows is a band's height in cells, or 0 to leave the attention whole.
	rows int
	// blocks has the block of keys for each kind of run.
	blocks map[runKind]int
}

// run is keys of one piece that a band takes in one kernel.
type run struct {
	runKind
	window
}

type runKind struct {
	piece  int
	active uint64
}

// runs returns the kernels of the band that starts at a row of cells.
func (m *maskMap) runs(b banding, row int) (all []run) {
	query := row * m.height
	queries := min(b.rows*m.height, m.pieces[0].queries()-query)
	for i, p := range m.pieces {
		band, width := m.cells[i][row:min(row+b.rows, len(m.cells[i]))], m.widths[i]
		var runs []run
		for column := range band[0] {
			c := cell{hidden: true}
			for _, cells := range band {
				c = cell{c.hidden && cells[column].hidden, c.active | cells[column].active}
			}
			if key := column * width; !c.hidden {
				runs = append(runs, run{runKind{i, c.active}, p.window(query, queries, key, min(width, p.keys()-key))})
			}
		}
		runs = joined(runs, func(x, y run) bool { return x.meets(y) && x.active == y.active })
		runs = joined(runs, func(x, y run) bool { return x.meets(y) && !x.standsApart(y) && !y.standsApart(x) })
		all = append(all, joined(runs, func(run, run) bool { return len(runs) > mostRuns })...)
	}
	if all == nil { // the rows still need their NaN, or their zeros
		all = []run{{runKind{}, m.pieces[0].window(query, queries, 0, 1)}}
	}
	for i, r := range all {
		all[i].active = m.activeSteps(m.pieces[r.piece], r.window)
	}
	return all
}

func (r run) meets(next run) bool { return r.window[1].end() == next.window[1].from }

func (r run) standsApart(other run) bool {
	return r.window[1].count >= leastApart && other.active&^r.active != 0
}

// joined makes one run of neighbours, with all keys between them, wherever join says so.
func joined(runs []run, join func(x, y run) bool) (fewer []run) {
	for _, r := range runs {
		if last := len(fewer) - 1; last >= 0 && join(fewer[last], r) {
			fewer[last].window[1].count, fewer[last].active = r.window[1].end()-fewer[last].window[1].from, fewer[last].active|r.active
		} else {
			fewer = append(fewer, r)
		}
	}
	return fewer
}

func (m *maskMap) bands(b banding) (bands [][]run) {
	for row := 0; row < len(m.cells[0]); row += b.rows {
		bands = append(bands, m.runs(b, row))
	}
	return bands
}

func (m *maskMap) pieceOf(r run) *piece { return m.within(m.pieces[r.piece], r.window) }

// choose tries ever thinner bands. They skip more, but each kernel has to start, and to fill the cores.
func (m *maskMap) choose() (best banding) {
	least, misses := 0.0, 0
	for _, p := range m.pieces {
		least += float64(m.plan(new(*p), m.last))
	}
	for _, rows := range []int{32, 16, 12, 8, 6, 4, 3, 2, 1} {
		if misses == 3 || rows >= 2*len(m.cells[0]) {
			continue
		}
		b := banding{rows, map[runKind]int{}}
		if cycles := m.estimate(b); cycles < least {
			best, least, misses = b, cycles, 0
		} else if rows < len(m.cells[0]) {
			misses++
		}
	}
	return best
}

// estimate plans the run of each kind that is nearest to their mean size, and fills in its block.
func (m *maskMap) estimate(b banding) (cycles float64) {
	area := func(r run) int { return r.window[0].count * r.window[1].count }
	all := slices.Concat(m.bands(b)...)
	for _, first := range all {
		if b.blocks[first.runKind] != 0 {
			continue
		}
		alike, total := slices.DeleteFunc(slices.Clone(all), func(r run) bool { return r.runKind != first.runKind }), 0
		for _, r := range alike {
			total += area(r)
		}
		distance := func(r run) int { return max(area(r)-total/len(alike), total/len(alike)-area(r)) }
		typical := slices.MinFunc(alike, func(x, y run) int { return distance(x) - distance(y) })
		p := m.pieceOf(typical)
		cycles += float64(m.plan(p, m.last)) * float64(total) / float64(area(typical))
		if b.blocks[first.runKind] = p.block; p.block == 0 {
			return math.Inf(1)
		}
	}
	// Every kernel costs time to compile too, so it must gain a little.
	return cycles * (1 + float64(len(all))/300)
}

func (m *maskMap) build(b banding) *npu.Value {
	if b.rows == 0 {
		return nil
	}
	bands := lists.Map(m.bands(b), func(runs []run) *npu.Value {
		return chain("", lists.Map(runs, func(r run) *piece {
			p := m.pieceOf(r)
			p.block = b.blocks[r.runKind]
			return p
		}), m.last.Attrs().Int("guarded") != 0)
	})
	if len(bands) == 1 {
		return bands[0]
	}
	return npu.Concat(m.pieces[0].rank()-2, bands...)
}
