package memory

import (
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"

	"npulab/test/memorytest"
)

func TestRefusalGivesTheBytes(t *testing.T) {
	_, err := Make[float32](1 << 45)
	var refused *Error
	if !errors.As(err, &refused) || refused.Available <= 0 || !strings.Contains(err.Error(), "140,737,488,355,328 bytes") {
		t.Errorf("got %v", err)
	}
	if _, err := Make[float64](math.MaxInt / 2); err == nil {
		t.Error("a size that overflows was granted")
	}
}

func TestBlocksAddUpAndGarbageDoesNot(t *testing.T) {
	if !memorytest.Limit(t, 1<<30) {
		return
	}
	for _, size := range []int{64 << 10, 3 << 20, 100 << 20} {
		var held [2][][]byte
		var workers sync.WaitGroup
		for i := range held {
			workers.Go(func() {
				for block, err := Make[byte](size); err == nil; block, err = Make[byte](size) {
					held[i] = append(held[i], block)
				}
			})
		}
		workers.Wait()
		if got := (len(held[0]) + len(held[1])) * size; got < 1<<28 || got > 1<<30 {
			t.Errorf("in blocks of %d, %d bytes were granted", size, got)
		}
	}
}

func TestGapsInTheHeapAreNotAddedUp(t *testing.T) {
	if !memorytest.Limit(t, 1<<30) {
		return
	}
	random := rand.New(rand.NewPCG(1, 2))
	var held [6][]byte
	granted := 0
	for range 40 {
		i := random.IntN(len(held))
		held[i] = nil
		if held[i], _ = Make[byte](random.IntN(400 << 20)); held[i] != nil {
			granted++
		}
	}
	runtime.KeepAlive(held)
	if granted < 10 || granted == 40 {
		t.Errorf("%d of 40 were granted", granted)
	}
}

func BenchmarkCheck(b *testing.B) {
	for b.Loop() {
		_ = Check(1024)
	}
}
