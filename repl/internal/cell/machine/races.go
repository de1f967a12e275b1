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

// changing claims a value that keeps its maps to itself.
func changing(pointer reflect.Value) claim {
	c := claim{pointer.UnsafePointer(), true}
	if _, taken := c.try(); !taken {
		crash("concurrent calls on a " + pointer.Type().String() + "; guard it with a sync.Mutex")
	}
	return c
}

func (c claim) take() claim {
	switch other, taken := c.try(); {
	case taken:
	case c.writes && other.writes:
		crash("concurrent map writes" + advice)
	default:
		crash("concurrent map read and map write" + advice)
	}
	return c
}

const advice = "; guard the map, or the device that has it, with a sync.Mutex, or give each goroutine a clone"

// try returns the claim that is in the way, if there is one.
func (c claim) try() (other claim, taken bool) {
	held := &claims[uintptr(c.m)%uintptr(len(claims))]
	held.Lock()
	defer held.Unlock()
	for _, other := range held.list {
		if other.m == c.m && c.m != nil && (c.writes || other.writes) {
			return other, false
		}
	}
	held.list = append(held.list, c)
	return claim{}, true
}

func (c claim) release() {
	held := &claims[uintptr(c.m)%uintptr(len(claims))]
	held.Lock()
	i, last := slices.Index(held.list, c), len(held.list)-1
	held.list[i], held.list[last] = held.list[last], claim{}
	held.list = held.list[:last]
	held.Unlock()
}
