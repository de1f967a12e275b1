package simd

// path is an implementation of the products. A processor that has one has all
// those before it.
type path int

const (
	twin path = iota
	avx2
	vnni
)

// active is the path in use. Only tests change it.
var active = bestPath()
