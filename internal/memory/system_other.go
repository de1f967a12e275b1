//go:build !linux

package memory

import (
	"unsafe"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// system gives all of the machine's memory, since macOS and Windows move other programs out of it as needed.
func system() (physical, addresses int64, addressLimit string) {
	total, _ := memlimit.FromSystem() // zero means unknown
	return int64(total), 0, ""
}

func largestGap() int64 { return 0 }

func markUsed(unsafe.Pointer, int) {}

// ReleaseMapped leaves it to the system to take back the pages of a mapped file.
func ReleaseMapped([]byte) {}
