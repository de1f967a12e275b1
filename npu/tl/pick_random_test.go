package tl_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/tl"
	"npulab/sim"
)

// control is indices or a mask: a matrix for each program, perhaps of one row or one column.
type control struct {
	rows, cols int
	values     []float64
}

func (c *control) at(program, r, col int) int {
	return int(c.values[(program*c.rows+r%c.rows)*c.cols+col%c.cols])
}

// randomPick is an access to a tensor of three axes, by a few programs that each move a matrix.
type randomPick struct {
	how                  string
	programs, rows, cols int
	dtype, indexType     npu.DType
	shape, start         [3]int
	indices              [3]*control // nil for a range
	mask                 *control
	transposed           bool
	x, values            []float64
}

func newRandomPick(seed int) *randomPick {
	random := rand.New(rand.NewPCG(uint64(seed), 7))
	p := &randomPick{
		how: []string{"Load", "LoadOr", "Store", "Add", "Max", "Min"}[seed%6], programs: 1 + random.IntN(4), rows: 1 + random.IntN(5), cols: 1 + random.IntN(9),
		dtype:     []npu.DType{npu.F32, npu.F16, npu.I32, npu.I8}[random.IntN(4)],
		indexType: []npu.DType{npu.I32, npu.I64, npu.I16, npu.I8}[random.IntN(4)], transposed: random.IntN(3) == 0,
	}
	numbers := func(n, low, high int) (values []float64) {
		for range n {
			values = append(values, float64(low+random.IntN(high-low)))
		}
		return values
	}
	draw := func(rows, cols, low, high int) *control {
		c := &control{rows: []int{1, rows}[random.IntN(2)], cols: []int{1, cols}[random.IntN(2)]}
		c.values = numbers(p.programs*c.rows*c.cols, low, high)
		return c
	}
	if p.how == "Store" { // programs that collide would race
		p.programs = 1
	}
	box, spare := [3]int{1, p.rows, p.cols}, 0
	if p.how == "LoadOr" {
		spare = 2
	}
	rows, cols := 1, 1
	for a, extent := range box {
		p.shape[a] = extent + random.IntN(5)
		if p.start[a] = random.IntN(p.shape[a]-extent+1+2*spare) - spare; random.IntN(2) == 0 || a == 0 && seed%5 != 0 {
			p.indices[a] = draw(p.rows, p.cols, -spare, p.shape[a]+spare)
			rows, cols = max(rows, p.indices[a].rows), max(cols, p.indices[a].cols)
		}
	}
	if p.indices[1] != nil {
		p.rows = rows
	}
	if p.indices[2] != nil {
		p.cols = cols
	}
	if p.how != "LoadOr" && random.IntN(2) == 0 {
		p.mask = draw(p.rows, p.cols, 0, 2)
		p.spoilHidden()
	}
	p.x, p.values = numbers(npu.Shape(p.shape[:]).Len(), -50, 50), numbers(p.programs*p.rows*p.cols, -50, 50)
	return p
}

// spoilHidden puts out of range each index whose elements are all masked.
func (p *randomPick) spoilHidden() {
	for _, c := range p.indices {
		if c == nil {
			continue
		}
		kept := slices.Repeat([]float64{-100}, len(c.values))
		p.each(func(program, r, col int) {
			if at := (program*c.rows+r%c.rows)*c.cols + col%c.cols; p.mask.at(program, r, col) != 0 {
				kept[at] = c.values[at]
			}
		})
		c.values = kept
	}
}

func (p *randomPick) each(visit func(program, r, col int)) {
	for n := range p.programs * p.rows * p.cols {
		visit(n/(p.rows*p.cols), n/p.cols%p.rows, n%p.cols)
	}
}

const other = 77

func (p *randomPick) loads() bool { return p.how == "Load" || p.how == "LoadOr" }

// want is the access in plain loops.
func (p *randomPick) want() *npu.Tensor {
	x, loaded := slices.Clone(p.x), make([]float64, len(p.values))
	p.each(func(program, r, col int) {
		place, shown := 0, p.mask == nil || p.mask.at(program, r, col) != 0
		for a, offset := range [3]int{0, r, col} {
			index := p.start[a] + offset
			if p.indices[a] != nil {
				index = p.indices[a].at(program, r, col)
			}
			place, shown = place*p.shape[a]+index, shown && index >= 0 && index < p.shape[a]
		}
		n := (program*p.rows+r)*p.cols + col
		if loaded[n] = other; !shown {
			return
		}
		switch loaded[n] = x[place]; p.how {
		case "Store":
			x[place] = p.values[n]
		case "Add":
			if x[place] = x[place] + p.values[n]; p.dtype == npu.I8 {
				x[place] = float64(int8(int(x[place])))
			}
			x[place] = p.dtype.Round(x[place])
		case "Max":
			x[place] = max(x[place], p.values[n])
		case "Min":
			x[place] = min(x[place], p.values[n])
		}
	})
	if p.loads() {
		return tensorOf(p.dtype, loaded, p.programs, p.rows, p.cols)
	}
	return tensorOf(p.dtype, x, p.shape[:]...)
}

func (p *randomPick) inputs() []*npu.Tensor {
	in := []*npu.Tensor{tensorOf(p.dtype, p.x, p.shape[:]...), tensorOf(p.dtype, p.values, p.programs, p.rows, p.cols)}
	for _, c := range p.indices {
		if c != nil {
			in = append(in, tensorOf(p.indexType, c.values, p.programs, c.rows, c.cols))
		}
	}
	if p.mask != nil {
		in = append(in, tensorOf(npu.Bool, p.mask.values, p.programs, p.mask.rows, p.mask.cols))
	}
	return in
}

func (p *randomPick) kernel(k *tl.Kernel) {
	declare := k.Update
	if p.loads() {
		declare = k.Input
	}
	x, values, h := declare("x"), k.Input("values"), k.Program(p.programs, 1)
	index := []any{p.start[0], tl.Span(p.start[1], p.rows), tl.Span(p.start[2], p.cols)}
	for a, c := range p.indices {
		if c != nil {
			index[a] = k.Input(fmt.Sprint("index", a)).Load(h, tl.All, tl.All)
		}
	}
	var mask, loaded *tl.Tile
	if p.mask != nil {
		mask = k.Input("mask").Load(h, tl.All, tl.All)
	}
	switch value := values.Load(h, tl.All, tl.All); {
	case !p.loads() && mask == nil:
		map[string]func(any, ...any) *tl.Instruction{"Store": x.Store, "Add": x.AtomicAdd, "Max": x.AtomicMax, "Min": x.AtomicMin}[p.how](value, index...)
		return
	case !p.loads():
		map[string]func(*tl.Tile, any, ...any) *tl.Instruction{
			"Store": x.StoreWhere, "Add": x.AtomicAddWhere, "Max": x.AtomicMaxWhere, "Min": x.AtomicMinWhere,
		}[p.how](mask, value, index...)
		return
	case p.how == "LoadOr":
		loaded = x.LoadOr(other, index...)
	case mask != nil:
		loaded = x.LoadWhere(mask, other, index...)
	default:
		loaded = x.Load(index...)
	}
	y := k.OutputLike("y", values)
	if p.transposed {
		y, loaded = y.T(), loaded.T()
	}
	y.Store(loaded, h, tl.All, tl.All)
}

func TestRandomPicksEqualPlainLoops(t *testing.T) {
	boards := []*devices.Device{must(devices.Get("ascend-a2")), must(devices.Get("ascend-950")), must(devices.Get("systolic"))}
	for seed := range 180 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p, d := newRandomPick(seed), boards[seed/6%3]
			g, feed := graphOn(tl.Define("pick", p.kernel).Apply, p.inputs()...)
			sameBits(t, run(t, g, feed)["y"], p.want())
			// The text must say all that the program does.
			again := must(compiler.CompileText(compile(t, g, d).String(), d))
			sameBits(t, must(sim.Run(again, feed)).Outputs["y"], p.want())
		})
	}
}

// randomUpdates has each program load from and store to its own 8 x 8 matrix in random ways, in and between loops.
func randomUpdates(seed int) func(*tl.Kernel) {
	return func(k *tl.Kernel) {
		x, ids := k.Update("x"), k.Input("ids")
		h := k.Program(x.Dim(0), 1)
		var block func(seed uint64, depth int, rows tl.Range)
		block = func(seed uint64, depth int, rows tl.Range) {
			random := rand.New(rand.NewPCG(seed, 11))
			place := func() (*tl.Tensor, []any) {
				view := []*tl.Tensor{x, x.T()}[random.IntN(2)]
				if random.IntN(3) == 0 {
					return view, []any{h, ids.Load(rows).T(), tl.All}
				}
				return view, []any{h, rows, tl.All}
			}
			for range 1 + random.IntN(3) {
				if inner := random.Uint64(); depth < 2 && random.IntN(3) == 0 {
					for r := range k.Loop(8, 2+random.IntN(3)) {
						block(inner, depth+1, r)
					}
					continue
				}
				from, index := place()
				value := from.Load(index...)
				if random.IntN(3) == 0 {
					value = tl.Dot(value, x.Load(h, tl.All, tl.All)).Tanh()
				}
				to, index := place()
				[]func(any, ...any) *tl.Instruction{to.Store, to.Store, to.AtomicAdd}[random.IntN(3)](value, index...)
			}
		}
		block(uint64(seed), 0, tl.Span(0, 8))
	}
}

// The checker must accept the compiler's waits, and no stage may run a load before the store that it follows.
func TestRandomUpdatesKeepTheirOrder(t *testing.T) {
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		for seed := range 10 {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				g, feed := graphOn(tl.Define("updates", randomUpdates(seed)).Apply, randomOf(npu.F32, seed, 3, 8, 8), idsOf(npu.I32, seed, 8, 8))
				simulate(t, g, d, feed)
			})
		}
	})
}
