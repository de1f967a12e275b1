package mapped

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Release says that data will not be read again soon. If it is part of a mapped
// file, its pages leave the process's memory, and come back when they are read.
func Release(data []byte) {
	address := func(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }
	mutex.Lock()
	defer mutex.Unlock()
	for _, m := range mappings {
		if offset := address(data) - address(m.data); offset < uintptr(len(m.data)) {
			page := os.Getpagesize()
			if first, end := (int(offset)+page-1)/page*page, (int(offset)+len(data))/page*page; first < end {
				_ = unix.Madvise(m.data[first:end], unix.MADV_DONTNEED) // it is only advice
			}
		}
	}
}
