// Package speed has the benchmarks that set npulab beside onnxruntime, and those
// that show how its cost grows with a graph. Their figures are in docs/performance.md.
package speed
