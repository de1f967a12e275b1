package memory

import (
	"os"

	"golang.org/x/sys/windows"
)

func stampOf(f *os.File) (stamp, error) {
	info, err := f.Stat()
	if err != nil {
		return stamp{}, err
	}
	return stamp{size: info.Size(), written: info.ModTime().UnixNano()}, nil
}

func forbid(data []byte) {
	var before uint32
	_ = windows.VirtualProtect(addressOf(data), uintptr(len(data)), windows.PAGE_NOACCESS, &before) // it cannot fail on a whole mapping
}
