// Package mapped gives the bytes of weight files without reading them.
package mapped

import (
	"errors"
	"io"
	"os"
	"sync"

	"github.com/edsrzf/mmap-go"
)

// smallBytes is the size up to which a file is copied, and so may be overwritten while in use.
const smallBytes = 32 << 20

type mapping struct {
	file os.FileInfo
	data []byte
}

// Tensors point into a mapping where the collector cannot follow, so none is
// ever unmapped. Instead a file is mapped once, however often it is loaded.
var (
	mutex    sync.Mutex
	mappings []mapping
)

// File returns a file's bytes, which stay valid unless the file is rewritten in place.
func File(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() <= smallBytes {
		data := make([]byte, info.Size())
		_, err := io.ReadFull(f, data)
		return data, err
	}
	mutex.Lock()
	defer mutex.Unlock()
	for _, m := range mappings {
		if os.SameFile(m.file, info) && m.file.Size() == info.Size() && m.file.ModTime().Equal(info.ModTime()) {
			return m.data, nil
		}
	}
	// A stray write to a private mapping harms neither the file nor the process,
	// but the system may refuse one that is larger than its memory.
	data, err := mmap.Map(f, mmap.COPY, 0)
	if err != nil {
		if data, err = mmap.Map(f, mmap.RDONLY, 0); err != nil {
			return nil, err
		}
	}
	mappings = append(mappings, mapping{info, data})
	return data, nil
}
