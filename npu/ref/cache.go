package ref

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"npulab/npu"
)

// What is made from weights alone is kept between runs. It is filed by how it
// was made, so graphs that share weights, as a decoder's steps do, share it too.
const (
	maxCachedBytes = 4 << 30 // past this, weights are prepared anew on each run
	minCachedBytes = 1 << 10 // a smaller tensor is known by its contents, and is not worth keeping
)

// recipe is a digest of a constant's operators and weights.
type recipe [sha256.Size]byte

type cacheKey struct {
	recipe recipe
	form   string
}

var (
	cache       sync.Map // cacheKey to strided
	cachedBytes atomic.Int64
	serials     sync.Map // weak.Pointer[npu.Tensor] to a number that is never given again
	lastSerial  atomic.Int64
)

func (s *step) identify() {
	text := fmt.Append(nil, s.Op().Name, s.DType(), []int(s.shape), s.attrs)
	if s.weight = s.Data(); s.weight != nil && len(s.weight.Bytes()) < minCachedBytes {
		text = append(text, s.weight.Bytes()...)
	} else if s.weight != nil {
		key := weak.Make(s.weight)
		serial, known := serials.LoadOrStore(key, lastSerial.Add(1))
		if !known {
			runtime.AddCleanup(s.weight, serials.Delete, any(key))
		}
		text = fmt.Append(text, serial)
	}
	for _, in := range s.in {
		text = append(text, in.recipe[:]...)
		if s.weight == nil || len(in.weight.Bytes()) > len(s.weight.Bytes()) {
			s.weight = in.weight
		}
	}
	s.recipe = sha256.Sum256(text)
}

// operand returns an operand of s as it is.
func (e *evaluator) operand(s *step, i int) strided {
	if s.in[i].Op().Kind == npu.KindConst {
		return e.value(s.in[i])
	}
	return e.remembered(s, i, "", func(x strided) strided { return x })
}

// remembered returns an operand of s in the named form, which prepare gives it.
func (e *evaluator) remembered(s *step, i int, form string, prepare func(strided) strided) strided {
	in := s.in[i]
	key, worthKeeping := cacheKey{in.recipe, form}, in.weight != nil && !s.constant
	if worthKeeping {
		if x, ok := cache.Load(key); ok {
			return x.(strided)
		}
	}
	x := prepare(e.value(in))
	if !worthKeeping || !x.store.reusable || len(x.store.data) < minCachedBytes || e.ctx.Err() != nil {
		return x
	}
	if size := int64(len(x.store.data)); cachedBytes.Load()+size <= maxCachedBytes {
		x.store.reusable = false
		if _, known := cache.LoadOrStore(key, x); !known {
			cachedBytes.Add(size)
			runtime.AddCleanup(in.weight, func(key cacheKey) {
				cache.Delete(key)
				cachedBytes.Add(-size)
			}, key)
		}
	}
	return x
}
