//go:build !amd64 || noasm

package simd

func (Half) widenVectors([]float32, []uint16) int { return 0 }

func (Half) narrowVectors([]uint16, []float32) int { return 0 }

func roundVectorsToSteps([]float32) int { return 0 }

func narrowVectorsToBytes([]int8, []float32) int { return 0 }

func absMaxVectors([]float32) (bits uint32, n int) { return 0, 0 }

func fillVectors([]float32, float32) int { return 0 }

func toFloat64Vectors([]float64, []float32) int { return 0 }

func toFloat32Vectors([]float32, []float64) int { return 0 }
