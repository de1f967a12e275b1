// Package fabric is the network between chips. A collective is a list of pieces that chips send each other, which is
// read twice: [Network.Cost] routes the pieces over the links, and an [Exchange] moves their bytes.
package fabric

import (
	"cmp"
	"math"

	"npulab/npu/devices"
)

// Network is a device's links, laid out for its number of chips. A chip's number has a digit for each axis.
type Network struct {
	chips    int
	clockMHz float64
	axes     []axis              // the innermost first
	prices   map[collective]Cost // for pieces of one byte
}

// axis is one dimension of a level of links.
type axis struct {
	*devices.Link
	size, stride int
	closed       bool // a ring, all of whose chips are there
}

// New lays out the links of a valid device. Chips fill the inner levels first. A level of several dimensions is as near to a square as can be.
func New(d *devices.Device) *Network {
	n := &Network{chips: max(d.Chips, 1), clockMHz: d.ClockMHz, prices: map[collective]Cost{}}
	stride := 1
	for i := range d.Links {
		link := &d.Links[i]
		for dimensions := cmp.Or(link.Dimensions, 1); dimensions > 0 && stride < n.chips; dimensions-- {
			size := side((n.chips+stride-1)/stride, dimensions, link.Count)
			n.axes, stride = append(n.axes, axis{link, size, stride, link.Topology == devices.Ring && size == link.Count && n.chips%(stride*size) == 0}), stride*size
		}
	}
	return n
}

// side returns the longest side of a grid of n places in so many dimensions. It leaves no place empty, if it can.
func side(n, dimensions, most int) int {
	least := int(math.Ceil(math.Pow(float64(n), 1/float64(dimensions)) - 1e-9))
	for size := least; size <= most; size++ {
		if n%size == 0 {
			return size
		}
	}
	return min(least, most)
}

func (a axis) place(chip int) int { return chip / a.stride % a.size }

// hop returns the next chip on the way to the one that has a given place on the axis. On a ring, a tie goes backwards if so asked.
func (a axis) hop(chip, place int, backwards bool) int {
	from := a.place(chip)
	switch ahead := (place - from + a.size) % a.size; {
	case a.Topology == devices.FullMesh || a.Topology == devices.Switched:
	case !a.closed:
		place = from + cmp.Compare(place, from)
	case 2*ahead < a.size || 2*ahead == a.size && !backwards:
		place = (from + 1) % a.size
	default:
		place = (from - 1 + a.size) % a.size
	}
	return chip + (place-from)*a.stride
}

// way settles what is open about a route: the order of a level's dimensions, and the direction to the far side of a ring.
type way struct{ innerFirst, backwards bool }

// ways each take an equal part of every piece, so that all links are used.
var ways = []way{{false, false}, {false, true}, {true, false}, {true, true}}

// next returns the next hop from a chip towards another. Outer levels come first, so that a piece for many chips crosses them once.
func (n *Network) next(chip, to int, by way) (over *axis, arrives int) {
	for i := range n.axes {
		a := &n.axes[i]
		if a.place(chip) == a.place(to) {
			continue
		}
		if hop := a.hop(chip, a.place(to), by.backwards); hop < n.chips && (over == nil || over.Link != a.Link || !by.innerFirst) {
			over, arrives = a, hop
		}
	}
	return over, arrives
}
