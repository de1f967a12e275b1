package memory

import (
	"math"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	// heapStart is allocated early, and the heap grows upward from there.
	heapStart = new([64]byte)
	// addressesLimited says that largestGap may be needed.
	addressesLimited atomic.Bool
)

// system gives the memory and swap that the process could fill in all, or zero if that is
// unknown. If addresses are limited, it also gives how many more can be mapped, and the limit's name.
func system() (physical, addresses int64, addressLimit string) {
	machine, process := sizesIn("/proc/meminfo"), sizesIn("/proc/self/status")
	if free, ok := machine["MemAvailable"]; ok {
		physical = free + machine["SwapFree"] + process["RssAnon"] + process["VmSwap"]
	}
	addresses = math.MaxInt64
	limit := func(name string, left int64) {
		if left < addresses {
			addresses, addressLimit = left, name
		}
	}
	var rlimit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_DATA, &rlimit) == nil && rlimit.Cur < 1<<62 {
		limit("the limit on data (ulimit -d)", int64(rlimit.Cur)-process["VmData"])
	}
	if unix.Getrlimit(unix.RLIMIT_AS, &rlimit) == nil && rlimit.Cur < 1<<62 {
		limit("the limit on addresses (ulimit -v)", int64(rlimit.Cur)-process["VmSize"])
	}
	if mode, _ := os.ReadFile("/proc/sys/vm/overcommit_memory"); string(mode) == "2\n" {
		limit("this machine's commit limit", machine["CommitLimit"]-machine["Committed_AS"])
	}
	addressesLimited.Store(addressLimit != "")
	return physical, addresses, addressLimit
}

// sizesIn reads lines such as "SwapFree: 12 kB", and gives bytes.
func sizesIn(path string) map[string]int64 {
	text, _ := os.ReadFile(path) // without /proc, nothing is known
	sizes := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		if value, ok := strings.CutSuffix(value, " kB\n"); ok {
			kB, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			sizes[name] = kB << 10
		}
	}
	return sizes
}

// largestGap gives the longest run of the heap's pages that are not resident. The run time
// does not tell which pages are free, but after it has released them, these are.
func largestGap() int64 {
	const step = 4 << 20
	page := uintptr(os.Getpagesize())
	resident := make([]byte, step/page)
	var run, longest uintptr
	start := uintptr(unsafe.Pointer(heapStart)) &^ (step - 1)
	end := start + uintptr(bytesIn("heap/objects", "heap/unused", "heap/free", "heap/released", "heap/stacks"))
	for at := start; at < end; at += step {
		if _, _, errno := unix.Syscall(unix.SYS_MINCORE, at, step, uintptr(unsafe.Pointer(&resident[0]))); errno != 0 {
			break // the heap goes on elsewhere
		}
		for _, flags := range resident {
			if run += page; flags&1 != 0 {
				run = 0
			}
			longest = max(longest, run)
		}
	}
	return int64(longest)
}

// markUsed writes to a new block of zeros here and there, so that largestGap cannot take it for free.
func markUsed(block unsafe.Pointer, size int) {
	const step = 1 << 20
	if size < step || block == nil || !addressesLimited.Load() {
		return
	}
	for at := 0; at < size; at += step {
		*(*byte)(unsafe.Add(block, at)) = 0
	}
}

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
