package speed

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/cputime"
	"npulab/test/testenv"
)

// runsPerTurn lets each side fill the caches again after the other's turn.
const runsPerTurn = 4

// contest is one model, on one feed.
type contest struct {
	path string
	feed npu.Feed
	// decibels is how closely the two sides must agree for their times to be comparable.
	decibels float64
	// parts divides the times, for a model that holds several of what is measured.
	parts int
}

// race runs ours and onnxruntime in turns, on one thread and then on all. Each keeps its
// best time: processor time on one thread, and wall time on several.
func (c contest) race(b *testing.B, ours func() npu.Feed) {
	for _, threads := range slices.Compact([]int{1, runtime.GOMAXPROCS(0)}) {
		b.Run(fmt.Sprint("threads=", threads), func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
			turn, want := c.startPeer(b, threads)
			got := ours()
			for name := range want {
				if agreement := ref.Compare(got[name], want[name]); !(agreement.SQNR >= c.decibels) {
					b.Fatalf("output %q is not onnxruntime's: %v", name, agreement)
				}
			}
			best, peer, clock := math.Inf(1), math.Inf(1), cputime.Seconds
			if began := time.Now(); threads > 1 {
				clock = func() float64 { return time.Since(began).Seconds() }
			}
			for b.Loop() {
				peer = min(peer, turn())
				for range runsPerTurn {
					start := clock()
					ours()
					best = min(best, clock()-start)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1e3*best/float64(c.parts), "ms")
			b.ReportMetric(1e3*peer/float64(c.parts), "onnxruntime-ms")
			b.ReportMetric(best/peer, "ratio")
		})
	}
}

// startPeer returns a function that gives onnxruntime a turn and returns its best seconds, and its outputs.
func (c contest) startPeer(b *testing.B, threads int) (turn func() float64, outputs npu.Feed) {
	input, output := filepath.Join(b.TempDir(), "input.npz"), filepath.Join(b.TempDir(), "output.npz")
	must(0, models.WriteArrays(input, c.feed))
	peer := exec.Command(testenv.Python(b, "onnxruntime"), "testdata/peer.py", c.path, input, output, fmt.Sprint(threads))
	peer.Stderr = os.Stderr
	requests, answers := must(peer.StdinPipe()), bufio.NewReader(must(peer.StdoutPipe()))
	must(0, peer.Start())
	b.Cleanup(func() {
		must(0, requests.Close())
		must(0, peer.Wait())
	})
	turn = func() (seconds float64) {
		must(fmt.Fprintln(requests, runsPerTurn))
		must(fmt.Fscanln(answers, &seconds))
		return seconds
	}
	turn()
	return turn, must(models.ReadArrays(output))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
