//go:build !amd64 || noasm

package simd

func (Half) widenVectors([]float32, []uint16) int { return 0 }

func (Half) narrowVectors([]uint16, []float32) int { return 0 }

func roundVectorsToSteps([]float32) int { return 0 }
