package memory

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync/atomic"
	"unsafe"
)

// stamp is what the file system says of a file's last change.
type stamp struct {
	size, written int64
	touched       int64 // moves too when the file is renamed, or its time is set back
}

// anyMapped spares a process that has mapped nothing all further work.
var anyMapped atomic.Bool

// revoked lists the mappings whose files have changed, in the order in which that was found.
var revoked []*mapping

// A MappedMark is a moment at which all mappings were checked.
type MappedMark int

// CheckMapped finds the files that were written to since they were mapped. From then on, a read of their
// bytes faults, where it would have given a mixture of old and new ones. [mappedFault] explains that.
func CheckMapped() MappedMark {
	if !anyMapped.Load() {
		return 0
	}
	mappingsMutex.Lock()
	defer mappingsMutex.Unlock()
	for _, m := range mappings {
		if !m.revoked && m.changed() {
			m.revoked, revoked = true, append(revoked, m)
			forbid(m.data)
			m.file.Close()
		}
	}
	return MappedMark(len(revoked))
}

// Changed returns an error if a file has changed since the mark, and so perhaps while it was read.
func (since MappedMark) Changed() error {
	if CheckMapped() == since {
		return nil
	}
	mappingsMutex.Lock()
	defer mappingsMutex.Unlock()
	return revoked[since].stale()
}

// mappedFault says why an address could not be read, or gives nil if it is not in a mapped file.
func mappedFault(address uintptr) error {
	CheckMapped()
	mappingsMutex.Lock()
	defer mappingsMutex.Unlock()
	switch m, _ := find(address); {
	case m == nil:
		return nil
	case m.revoked:
		return m.stale()
	default:
		return fmt.Errorf("the weights in %s could not be read or written; check its disk, and load the model again", m.file.Name())
	}
}

func (m *mapping) stale() error {
	return fmt.Errorf("%s was changed after it was loaded, and its weights are read from the file as they are used; load the model again", m.file.Name())
}

func (m *mapping) changed() bool {
	now, err := stampOf(m.file)
	if err != nil || now.size != m.stamp.size || now.written != m.stamp.written {
		return true
	}
	touched := now != m.stamp
	m.stamp = now
	return touched && sample(m.file, now.size) != m.sample
}

// sample tells a file that was renamed from one that was rewritten and given its old time, as by cp -p.
func sample(f *os.File, size int64) uint32 {
	const pieces, length = 32, 4096
	sum := crc32.NewIEEE()
	for i := range int64(pieces) {
		_, _ = io.Copy(sum, io.NewSectionReader(f, i*(size-length)/(pieces-1), length)) // a failure changes the sum
	}
	return sum.Sum32()
}

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// find returns the mapping that has an address, or nil.
func find(address uintptr) (_ *mapping, offset int) {
	for _, m := range mappings {
		if offset := address - addressOf(m.data); offset < uintptr(len(m.data)) {
			return m, int(offset)
		}
	}
	return nil, 0
}
