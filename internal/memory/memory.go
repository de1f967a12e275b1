// Package memory checks an allocation before it is made, because Go ends the
// process when one fails. It also maps files of weights, and notices when they change.
package memory

import (
	"fmt"
	"math"
	"math/bits"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"npulab/internal/readable"
)

const (
	// reserve is left for the run time and for what is allocated unchecked, such as the error.
	reserve = 128 << 20
	// gapMargin allows for what other goroutines take from a gap in the heap while it is measured.
	gapMargin = 16 << 20
	// The system is asked again after this many bytes, and sooner as memory runs out.
	leastCredit, mostCredit = 4 << 20, 256 << 20
)

var (
	credit    atomic.Int64 // what may be allocated before the system is asked again
	mutex     sync.Mutex
	ceiling   int64 = math.MaxInt64 // the most that the process may hold, as last measured
	softLimit int64 = math.MaxInt64 // the collector's limit, as this package last set it

	cgroupLimit = sync.OnceValues(memlimit.FromCgroup)
)

func init() { credit.Store(4 * leastCredit) }

// Error says that an allocation was refused.
type Error struct {
	Needed, Available int64  // in bytes, beyond what the process holds
	Held              int64  // what the process holds
	Limit             string // what sets Available
}

func (e *Error) Error() string {
	needed := fmt.Sprintf("%s bytes (%s)", readable.Count(e.Needed), readable.SI(float64(e.Needed), "B"))
	if e.Needed == math.MaxInt64 {
		needed = "over " + needed
	}
	return fmt.Sprintf("out of memory: %s are needed, but %s leaves %s beside the %s in use",
		needed, e.Limit, readable.SI(float64(e.Available), "B"), readable.SI(float64(e.Held), "B"))
}

// Size multiplies counts and sizes. It gives the largest int in place of an overflow.
func Size(factors ...int) int {
	size := uint(1)
	for _, factor := range factors {
		high, low := bits.Mul(size, uint(max(factor, 0)))
		if size = low; high != 0 || low > math.MaxInt {
			size = math.MaxInt
		}
	}
	return int(size)
}

// Check returns an [*Error] unless size more bytes can be had in one block. Most
// calls only count them. It reserves nothing, so prefer [Make] where it serves.
func Check(size int) error { return Allocate(size, func() unsafe.Pointer { return nil }) }

// Make is make([]T, n), or an [*Error].
func Make[T any](n int) (s []T, err error) {
	err = Allocate(Size(n, int(unsafe.Sizeof(s[0]))), func() unsafe.Pointer {
		s = make([]T, n)
		return unsafe.Pointer(unsafe.SliceData(s))
	})
	return s, err
}

// Must is [Make] for code that returns no error. It panics with the [*Error], which a [Guard] recovers.
func Must[T any](n int) []T {
	s, err := Make[T](n)
	if err != nil {
		panic(err)
	}
	return s
}

// Clone is slices.Clone, and panics as [Must] does.
func Clone[T any](s []T) []T {
	if err := Check(Size(len(s), int(unsafe.Sizeof(s[0])))); err != nil {
		panic(err)
	}
	return slices.Clone(s)
}

// Resize returns n elements with any values, in s if they fit. It panics as [Must] does.
func Resize[T any](s []T, n int) []T {
	if n <= cap(s) {
		return s[:n]
	}
	return Must[T](max(n, cap(s)+cap(s)/4))[:n]
}

// Allocate calls allocate, which returns size new bytes of zeros or nil, unless they cannot be had.
func Allocate(size int, allocate func() unsafe.Pointer) error {
	if size > mostCredit || credit.Add(-int64(size)) < 0 {
		// The lock lasts until the bytes are held, so that two goroutines cannot count on the same ones.
		mutex.Lock()
		defer mutex.Unlock()
		if err := grant(int64(size)); err != nil {
			return err
		}
	}
	markUsed(allocate(), size)
	return nil
}

func grant(size int64) error {
	state := measure(false)
	if size >= state.Available {
		debug.FreeOSMemory()
		state = measure(true)
	}
	if size >= state.Available {
		credit.Store(leastCredit) // so that small allocations go on
		state.Needed = size
		return &state
	}
	credit.Store(min(max((state.Available-size)/4, leastCredit), mostCredit))
	return nil
}

// heldAndIdle divides what the run time has mapped into the part in use, garbage included, and the rest.
func heldAndIdle() (held, idle int64) {
	total := bytesIn("total")
	idle = bytesIn("heap/released", "heap/free")
	return total - idle, idle
}

// bytesIn adds up some of the run time's classes of memory.
func bytesIn(classes ...string) (sum int64) {
	samples := make([]metrics.Sample, len(classes))
	for i, class := range classes {
		samples[i].Name = "/memory/classes/" + class + ":bytes"
	}
	metrics.Read(samples)
	for _, sample := range samples {
		sum += int64(sample.Value.Uint64())
	}
	return sum
}

// measure finds the tightest limit. collected says that the heap's free pages have just been released.
func measure(collected bool) Error {
	held, idle := heldAndIdle()
	state := Error{Available: math.MaxInt64, Held: held}
	ceiling = math.MaxInt64
	limit := func(name string, total, inOneBlock int64) {
		ceiling = min(ceiling, held+total-reserve)
		if available := max(min(total-reserve, inOneBlock), 0); available < state.Available {
			state.Available, state.Limit = available, name
		}
	}
	physical, addresses, addressLimit := system()
	if physical > 0 {
		limit("this machine's free memory", physical-held, math.MaxInt64)
	}
	if most, err := cgroupLimit(); err == nil && most < 1<<62 {
		limit("the container's limit (cgroup)", int64(most)-held, math.MaxInt64)
	}
	if addressLimit != "" {
		// Go never gives addresses back, so a block needs new ones or a gap in the heap.
		block := addresses - reserve
		if collected {
			block = max(block, largestGap()-gapMargin)
		}
		limit(addressLimit, addresses+idle, block)
	}
	// Garbage is collected before it reaches the limit, unless the user has set another.
	if debug.SetMemoryLimit(-1) == softLimit {
		softLimit = max(ceiling, reserve)
		debug.SetMemoryLimit(softLimit)
	}
	return state
}
