//go:build linux || darwin

package simd

import (
	"os"
	"runtime/debug"
	"syscall"
	"testing"
	"unsafe"
)

// fenced gives each row a page of its own, between two that fault when touched.
// Rows lie against the start of their pages, or the end.
func fenced(t *testing.T, atEnd bool) allocator {
	page := os.Getpagesize()
	return func(rows, cols, size int) (unsafe.Pointer, int) {
		if cols*size > page {
			t.Fatalf("a row of %d bytes does not fit a page", cols*size)
		}
		mem, err := syscall.Mmap(-1, 0, (2*rows+1)*page, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = syscall.Munmap(mem) })
		for i := range rows {
			if err := syscall.Mprotect(mem[(2*i+1)*page:][:page], syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
				t.Fatal(err)
			}
		}
		start := page
		if atEnd {
			start += page - cols*size
		}
		return unsafe.Pointer(&mem[start]), 2 * page / size
	}
}

func TestNothingOutsideARowIsTouched(t *testing.T) {
	for name, atEnd := range map[string]bool{"before": false, "after": true} {
		t.Run(name, func(t *testing.T) {
			defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
			f := newFixture(t)
			f.alloc = fenced(t, atEnd)
			for _, m := range []int{1, 9, 25} {
				for _, n := range []int{1, 7, 9, 16, 31, 47, 64, 65} {
					for _, k := range []int{1, 4, 8, 13, 44, 72} {
						f.checkAll(m, k, n, 8+16*f.IntN(3))
					}
				}
			}
		})
	}
}

// The test above means something only if the fence stops every path.
func TestFenceCatchesAnOverrun(t *testing.T) {
	c := newMatrix(fenced(t, true), 1, 8, func() float32 { return 0 })
	tooLong := unsafe.Slice(&c.data[0], 9)
	eachPath(func() {
		end := ending(func() {
			debug.SetPanicOnFault(true)
			MatMulF32(tooLong, 9, []float32{1}, 1, make([]float32, 9), 9, 1, 9, 1)
		})
		if _, fault := end.panicked.(interface{ Addr() uintptr }); !fault {
			t.Errorf("%v: got %+v, want a fault", active, end)
		}
	})
}
