// Package ref evaluates graphs directly, as the back end cpu_ref, and compares tensors.
//
// It shares no tiling or addressing with the simulator, and it defines the bits
// that the simulator must give:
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
