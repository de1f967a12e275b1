// Package simd holds the hot loops, and the project's one parallel loop, [For].
//
// Each matrix product has a portable Go twin, which defines its result. On
// amd64, AVX2 or AVX-512 VNNI assembly is chosen at start-up and gives the same
// bits, except that a NaN's sign and payload are not specified. The build tag
// noasm leaves the assembly out.
//
// The products run on the calling goroutine and add to their output. Matrices
// are row-major, and ldx is the distance in elements between rows of x. Nothing
// between rows is touched, and the output must not overlap an input. Sizes come
// from code that has already checked the user's shapes, so a slice that is too
// short for them is a bug and panics, before anything is written.
package simd
