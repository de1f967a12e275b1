package memory

import (
	"os"

	"golang.org/x/sys/unix"
)

// ReleaseMapped says that data will not be read again soon. If it is part of a mapped
// file, its pages leave the process's memory, and come back when they are read.
func ReleaseMapped(data []byte) {
	mappingsMutex.Lock()
	defer mappingsMutex.Unlock()
	if m, offset := find(addressOf(data)); m != nil {
		page := os.Getpagesize()
		if first, end := (offset+page-1)/page*page, (offset+len(data))/page*page; first < end {
			_ = unix.Madvise(m.data[first:end], unix.MADV_DONTNEED) // it is only advice
		}
	}
}
