package layout

import (
	"encoding/binary"
	"math"
)

// AppendKey adds bytes that only equal layouts share. It is far quicker than [Layout.String].
func (l *Layout) AppendKey(key []byte) []byte {
	add := func(numbers ...int) {
		for _, n := range numbers {
			key = binary.AppendVarint(key, int64(n))
		}
	}
	add(l.Offset, len(l.Axes), len(l.Guards))
	for _, axis := range l.Axes {
		add(axis.Size, len(axis.Digits))
		for _, d := range axis.Digits {
			add(d.Size, d.Stride)
			add(d.Steps[:min(len(l.Guards), MaxGuards)]...)
		}
	}
	for _, g := range l.Guards {
		add(g.Start, g.Limit, g.Stride)
	}
	return binary.AppendUvarint(key, math.Float64bits(float64(l.Fill)))
}
