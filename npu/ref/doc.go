// Package ref has NumPy's array functions, comparisons of tensors and of
// graphs, and the back end cpu_ref, which evaluates graphs directly.
//
// # Arrays
//
// The array functions take tensors, Go numbers, nested slices and gonum
// matrices alike, and broadcast and promote types as NumPy 2 does. They never
// change an operand, though a result may share its storage. So that calls can
// nest, they return no error: where NumPy raises, they panic with an error that
// names the call. That fails a cell, and leaves its session as it was.
//
// # cpu_ref
//
// [Run] shares no tiling or addressing with the simulator, which must give its
// bits. The two do share the operators' arithmetic; docs/arithmetic.md defines it.
package ref
