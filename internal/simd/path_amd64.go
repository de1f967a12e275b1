//go:build !noasm

package simd

import "golang.org/x/sys/cpu"

func bestPath() path {
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasFMA:
		return twin
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VNNI:
		return vnni
	default:
		return avx2
	}
}
