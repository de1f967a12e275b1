package notebook

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCheckpointsKeepToTheirBudgetAndCatchUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cells, cellTime, saveTime = 10_000, time.Millisecond, 100 * time.Millisecond
		var finished, saved, saves atomic.Int64
		c := &checkpoints{start: time.Now()}
		c.save = func() {
			saved.Store(finished.Load())
			saves.Add(1)
			c.spent += saveTime // the bubble's clock stands still while a lock is waited for
		}
		for range cells {
			time.Sleep(cellTime)
			finished.Add(1)
			c.request()
		}
		if most := (freeTime+cells*cellTime/timeShare)/saveTime + 1; saves.Load() < 3 || saves.Load() > int64(most) {
			t.Errorf("%d saves, want up to %d", saves.Load(), most)
		}
		time.Sleep(2 * timeShare * saveTime) // a long cell
		c.stop()
		if synctest.Wait(); saved.Load() != cells {
			t.Errorf("%d cells are saved", saved.Load())
		}
	})
}
