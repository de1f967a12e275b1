package memory

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/edsrzf/mmap-go"
)

// smallBytes is the size up to which a file is copied, and so may be overwritten while in use.
const smallBytes = 32 << 20

type mapping struct {
	file    *os.File // kept open, to learn of changes under any name
	info    os.FileInfo
	data    []byte
	stamp   stamp
	sample  uint32
	revoked bool
}

// Tensors point into a mapping where the collector cannot follow, so none is
// ever unmapped. Instead a file is mapped once, however often it is loaded.
var (
	mappingsMutex sync.Mutex
	mappings      []*mapping
)

// MapFile returns a file's bytes. If it is later rewritten in place, see [CheckMapped].
func MapFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	kept := false
	defer func() {
		if !kept {
			f.Close()
		}
	}()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() <= smallBytes {
		data, err := Make[byte](int(info.Size()))
		if err == nil {
			_, err = io.ReadFull(f, data)
		}
		return data, err
	}
	CheckMapped()
	mappingsMutex.Lock()
	defer mappingsMutex.Unlock()
	for _, m := range mappings {
		if !m.revoked && os.SameFile(m.info, info) {
			return m.data, nil
		}
	}
	m := &mapping{file: f, info: info}
	if m.stamp, err = stampOf(f); err != nil {
		return nil, err
	}
	m.sample = sample(f, m.stamp.size)
	// A stray write to a private mapping harms neither the file nor the process, but it counts as memory.
	mode := mmap.COPY
	if Check(2*int(info.Size())) != nil {
		mode = mmap.RDONLY
	}
	if m.data, err = mmap.Map(f, mode, 0); err != nil {
		return nil, cmp.Or(Check(int(info.Size())), err)
	}
	mappings, kept = append(mappings, m), true
	anyMapped.Store(true)
	return m.data, nil
}
