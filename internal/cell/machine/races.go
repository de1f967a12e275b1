package machine

import (
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// Go ends the process when it finds a map being written while another goroutine uses it.
// So each operation claims its map first, and the one that comes second fails its cell.

// A claim is one operation in progress on a map.
type claim struct {
	m      unsafe.Pointer
	writes bool
}

// claims holds them by the map's address, so that goroutines with maps of their own seldom wait.
var claims [61]struct {
	sync.Mutex
	list []claim
}

func reading(m reflect.Value) claim { return claim{m.UnsafePointer(), false}.take() }
func writing(m reflect.Value) claim { return claim{m.UnsafePointer(), true}.take() }

func (c claim) take() claim {
	held := &claims[uintptr(c.m)%uintptr(len(claims))]
	held.Lock()
	for _, other := range held.list {
		if other.m == c.m && c.m != nil && (c.writes || other.writes) {
			held.Unlock()
			what := "concurrent map read and map write"
			if c.writes && other.writes {
				what = "concurrent map writes"
			}
			crash(what + "; guard the map with a sync.Mutex")
		}
	}
	held.list = append(held.list, c)
	held.Unlock()
	return c
}

func (c claim) release() {
	held := &claims[uintptr(c.m)%uintptr(len(claims))]
	held.Lock()
	i, last := slices.Index(held.list, c), len(held.list)-1
	held.list[i], held.list[last] = held.list[last], claim{}
	held.list = held.list[:last]
	held.Unlock()
}
