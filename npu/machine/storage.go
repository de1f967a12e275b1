package machine

import (
	"strings"

	"npulab/npu"
	"npulab/npu/layout"
)

// FractalBlock returns the rows and the columns of the memory's fractal blocks for a type, or ones if it has none.
func (m *Memory) FractalBlock(dtype npu.DType) (rows, cols int) {
	f := m.Fractal
	if f == nil {
		return 1, 1
	}
	line := 8 * int(f.LineBytes) / dtype.Bits()
	if strings.EqualFold(f.Order[1:], "n") {
		return line, f.Lines
	}
	return f.Lines, line
}

// Arrange returns the layout that a tile of the given type and layout takes in the memory.
func (m *Memory) Arrange(dtype npu.DType, l layout.Layout) layout.Layout {
	if m.Fractal == nil || len(l.Axes) < 2 {
		return l
	}
	rows, cols := m.FractalBlock(dtype)
	order := strings.ToLower(m.Fractal.Order)
	return layout.Blocked(l.Shape(), rows, cols, order[0] == 'n', order[1] == 'n')
}

// Shares returns over how many copies of the memory a tile's rows are shared, in a routine that is split over the named group.
func (m *Machine) Shares(memory *Memory, split string) int {
	if g := m.Group(split); g != nil && g.Parent != nil && g.Contains(memory.Group) {
		return g.Copies / g.Parent.Copies
	}
	return 1
}

// ShareBytes returns the space that one of so many shares of a tile's rows takes.
func ShareBytes(dtype npu.DType, l *layout.Layout, shares int) int {
	_, end := l.Span()
	if rank := len(l.Axes); shares > 1 && rank >= 2 {
		rows := l.Axes[rank-2].Size
		end = layout.CeilDiv(end, rows) * layout.CeilDiv(rows, shares)
	}
	return dtype.Bytes(end)
}
