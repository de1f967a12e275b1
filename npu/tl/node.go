package tl

import (
	"fmt"
	"strconv"
	"strings"

	"npulab/npu"
	"npulab/npu/tile"
)

// dim is the length of a tile's axis: n, or a loop's extent, which is n at most.
type dim struct {
	loop *loop
	n    int
	div  int // if set, the axis has a place for each so many of the loop's indices
}

var one = dim{n: 1}

func (d dim) String() string {
	if d.div > 1 {
		return fmt.Sprintf("|%s|/%d≤%d", d.loop.Name, d.div, d.n)
	}
	if d.loop != nil {
		return fmt.Sprintf("|%s|≤%d", d.loop.Name, d.n)
	}
	return strconv.Itoa(d.n)
}

func (d dim) extent() tile.Expr {
	if d.loop != nil {
		e := tile.Var(tile.ExtentVar, d.loop.depth)
		e.Div = d.div
		return e
	}
	return tile.Expr{Const: d.n}
}

type shape [tile.MaxRank]dim

func (s shape) String() string {
	axes := []string{s[0].String(), s[1].String(), s[2].String()}
	if s[0] == one {
		axes = axes[1:]
	}
	return "[" + strings.Join(axes, ", ") + "]"
}

func (s shape) largest() []int { return []int{s[0].n, s[1].n, s[2].n} }

func (s shape) extents() []tile.Expr { return []tile.Expr{s[0].extent(), s[1].extent(), s[2].extent()} }

func broadcast(a, b shape) (shape, bool) {
	for axis := range a {
		if a[axis] == one {
			a[axis] = b[axis]
		} else if b[axis] != one && b[axis] != a[axis] {
			return a, false
		}
	}
	return a, true
}

type nodeKind string

const (
	number   nodeKind = "number"
	position nodeKind = "index"
	load     nodeKind = "load"
	each     nodeKind = "map"
	dot      nodeKind = "dot"
	reduce   nodeKind = "reduce"
	// transpose swaps the last two axes, slice is a box in its operand, and join puts each operand at its column.
	transpose nodeKind = "transposed"
	slice     nodeKind = "slice"
	join      nodeKind = "join"
	// joinedBlocks has its operand of each iteration, side by side.
	joinedBlocks nodeKind = "joined"
	// carried stands before its loop. It is args[0] on the first iteration, and then what args[1] was on the last.
	carried nodeKind = "carried"

	store  nodeKind = "store"
	signal nodeKind = "signal" // a set, a wait or a next
	enter  nodeKind = "enter"  // the nodes up to the matching leave are the loop's body
	leave  nodeKind = "leave"
)

// node is a value that never changes, or a statement.
type node struct {
	kind   nodeKind
	args   []*node
	dtype  npu.DType
	shape  shape
	line   string
	within *loop // nil outside all sequential loops
	// variable is what the source calls the value, if that is known.
	variable string
	// discarded marks what an earlier pass over a loop's body made.
	discarded bool
	event     int // at which it was made; see [history]
	// replaces marks the copy that [Tile.Becomes] makes. While it is traced, it also reads the old value.
	replaces bool

	operator string    // of each and reduce
	value    float64   // of number
	axis     int       // of position
	origin   tile.Expr // likewise
	access   *access   // of load and store
	loop     *loop     // of carried, enter and leave
	entering *node     // of carried: args[0], before a loop further out carries that too
	signal   tile.Stmt
	over     []int
	group    int                     // of a dot with scales
	from     [tile.MaxRank]tile.Expr // of slice and joinedBlocks
	columns  []int                   // of join

	pins
}

// pins are the choices that an author has taken from the compiler.
type pins struct {
	name, unit, memory string
	slots              int
}

// describe says what a node is, for a message.
func (n *node) describe() string {
	switch n.kind {
	case number:
		return fmt.Sprintf("the %v number %v", n.dtype, n.value)
	case each, reduce:
		return fmt.Sprintf("%s giving %v%v", n.operator, n.dtype, n.shape)
	case load, store:
		return fmt.Sprintf("a %s of %v", n.kind, n.access)
	case signal:
		return "a " + string(n.signal.Kind)
	case enter, leave:
		return fmt.Sprintf("a loop %s in steps of %d", n.loop.bounds, n.loop.Step)
	}
	return fmt.Sprintf("a %s of %v%v", n.kind, n.dtype, n.shape)
}

// key is equal for nodes that do the same to their arguments.
func (n *node) key() string {
	return fmt.Sprint(n.describe(), len(n.args), n.shape, n.axis, n.origin, n.signal.ID, n.over, n.group, n.from, n.columns, n.pins)
}
