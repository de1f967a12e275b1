package quant

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	t.Chdir(t.TempDir())
	for age, name := range []string{"b.weights", "d.weights", "a.weights", "c.weights", "not ours.weights", "e.txt"} {
		if os.WriteFile(name, make([]byte, 10), 0o600) != nil || os.Chtimes(name, time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)) != nil {
			t.Fatal("cannot write", name)
		}
	}
	for _, c := range []struct {
		limit int64
		want  string
	}{{25, "[b.weights d.weights e.txt not ours.weights]"}, {5, "[b.weights e.txt not ours.weights]"}} {
		trimCache("b.weights", c.limit)
		if left, _ := filepath.Glob("*"); fmt.Sprint(left) != c.want {
			t.Errorf("with room for %d bytes, these are left: %v", c.limit, left)
		}
	}
}
