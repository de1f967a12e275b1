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
// [Run] shares no tiling or addressing with the simulator, and it defines the
// bits that the simulator must give:
//
//   - An element-wise operator applies its scalar function to its operands in
//     float64, and rounds once to the type of its result.
//   - A reduction starts from the operator's identity and folds the reduced
//     elements in row-major order. It rounds to the accumulator type after
//     every step, and to its own type at the end.
//   - A float Dot adds its products in order from +0, in float32, unfused.
//   - An integer Dot is exact in wrapping int32. With scales, each group in
//     turn adds float32(float32(sum) * scale), from +0.
//   - A view moves bits unchanged. Pad rounds its value to the type.
package ref
