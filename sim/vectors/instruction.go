package vectors

import (
	"npulab/npu"
	"npulab/npu/layout"
)

// Instruction is a line of instructions.jsonl.
type Instruction struct {
	Number int    `json:"number"`
	Kind   string `json:"kind"`
	Call   int    `json:"call"`
	Unit   string `json:"unit,omitempty"`
	Core   int    `json:"core"`
	// Host says that no hardware runs it: a testbench makes its writes.
	Host bool `json:"host,omitempty"`
	// Adds says that it adds to what its result held.
	Adds bool `json:"adds,omitempty"`
	// Atomic is the operator by which a copy joins each element with what its result holds: Add, Max or Min.
	Atomic string `json:"atomic,omitempty"`
	// Token numbers that of a wait or a set, among those of the call.
	Token *int `json:"token,omitempty"`
	// Operation numbers one of the manifest's. Positions has the origin of each of its steps that gives positions.
	Operation *int  `json:"operation,omitempty"`
	Positions []int `json:"positions,omitempty"`
	// Word is pccx's, in hexadecimal. WordIndex is its place in words.hex, and Text its disassembly.
	Word      string `json:"word,omitempty"`
	WordIndex *int   `json:"word_index,omitempty"`
	Text      string `json:"text,omitempty"`

	Out []Operand `json:"out,omitempty"`
	In  []Operand `json:"in,omitempty"`
	// Its writes are so many lines of writes.hex, from FirstWrite on.
	FirstWrite int `json:"first_write"`
	Writes     int `json:"writes"`
}

// Operand is the descriptor of a box of elements. Element (i, j, k) lies Start + i×Strides[0] + j×Strides[1] + k×Strides[2]
// elements after Address. With a Layout, the place of Origin + (i, j, k) in that stands for the three products.
type Operand struct {
	Name string `json:"name,omitempty"`
	// Memory is empty for a number, whose bits are then the Address.
	Memory  string    `json:"memory"`
	Type    npu.DType `json:"type"`
	Address int       `json:"address"`
	Start   int       `json:"start"`
	Extent  [3]int    `json:"extent"`
	Strides [3]int    `json:"strides,omitzero"`
	Layout  *int      `json:"layout,omitempty"`
	Origin  [3]int    `json:"origin,omitzero"`
	// Ring, if set, is the number of elements after which places wrap around.
	Ring int `json:"ring,omitempty"`
	// Copies, if set, is how many memories in a row have the box. If it is Split, row j is in copy j mod Copies, as row j / Copies.
	Copies int  `json:"copies,omitempty"`
	Split  bool `json:"split,omitempty"`
}

// element is where one of an operand's lies.
type element struct {
	number int // in row-major order
	// copy counts from the operand's memory, and nibble from the start of that copy.
	copy, nibble int
}

// each visits the elements in row-major order, once for each copy that has them. It passes over a layout's guards.
func (x *Operand) each(layouts []layout.Layout, visit func(element)) {
	width := x.Type.Bits() / 4
	x.eachRun(layouts, func(first element, count int) {
		for i := range count {
			visit(element{first.number + i, first.copy, first.nibble + i*width})
		}
	})
}

// eachRun is each for as many elements of a row at once as lie one after another.
func (x *Operand) eachRun(layouts []layout.Layout, visit func(first element, count int)) {
	var places [3][]int
	for a := range places {
		places[a] = make([]int, x.Extent[a])
		for i := range places[a] {
			switch {
			case x.Layout != nil:
				places[a][i] = placeOn(&layouts[*x.Layout].Axes[a], x.Origin[a]+i)
			case x.Split && a == 1:
				places[a][i] = i / x.Copies * x.Strides[a]
			default:
				places[a][i] = i * x.Strides[a]
			}
		}
	}
	number, width := 0, x.Type.Bits()/4
	for _, outer := range places[0] {
		for j, row := range places[1] {
			first, end := 0, max(x.Copies, 1)
			if x.Split {
				first, end = j%x.Copies, j%x.Copies+1
			}
			for columns := places[2]; len(columns) > 0; {
				place, count, most := x.Start+outer+row+columns[0], 1, len(columns)
				if x.Ring > 0 {
					place %= x.Ring
					most = min(most, x.Ring-place)
				}
				for count < most && columns[count] == columns[0]+count {
					count++
				}
				for c := first; c < end; c++ {
					visit(element{number, c, 2*x.Address + place*width}, count)
				}
				number, columns = number+count, columns[count:]
			}
		}
	}
}

func placeOn(axis *layout.Axis, index int) (place int) {
	for d := len(axis.Digits) - 1; d >= 0; d-- {
		place, index = place+index%axis.Digits[d].Size*axis.Digits[d].Stride, index/axis.Digits[d].Size
	}
	return place
}
