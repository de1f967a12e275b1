package history

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSessionsShareAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "history.jsonl")
	first := Open(path)
	first.Add(1, "x := 1")
	first.Add(2, "f(\n\tx)")
	data, _ := os.ReadFile(path)
	if err := os.WriteFile(path, append([]byte("{\"cut sho\n"), data...), 0o600); err != nil {
		t.Fatal(err)
	}

	h := Open(path)
	h.Add(1, "x := 1")
	h.Add(2, " ")
	h.Add(3, "x")
	h.SetResult(3, "1")
	a, b, c, d := Entry{1, 1, "x := 1", ""}, Entry{1, 2, "f(\n\tx)", ""}, Entry{2, 1, "x := 1", ""}, Entry{2, 3, "x", "1"}
	for name, test := range map[string][2][]Entry{
		"all":      {h.All(), {a, b, c, d}},
		"current":  {h.Range(0, 2, 0), {d}},
		"previous": {h.Range(-1, 1, 2), {a}},
		"search":   {h.Search("x*", false), {a, c, d}},
		"unique":   {h.Search("x*", true), {c, d}},
		"literal":  {h.Search("f(*?)", false), {b}},
	} {
		if !slices.Equal(test[0], test[1]) {
			t.Errorf("%s: got %v, want %v", name, test[0], test[1])
		}
	}
}

func TestHistoryStaysBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.jsonl")
	h := Open(path)
	for line := 1; line <= 100; line++ {
		h.Add(line, strings.Repeat("x", 100<<10))
	}
	info, err := os.Stat(path)
	if err != nil || info.Size() > maxBytes || len(h.All()) > 42 {
		t.Errorf("%d entries in memory; file: %v, %v", len(h.All()), info, err)
	}
	if stored := Open(path).All(); stored[len(stored)-1].Line != 100 {
		t.Error("the newest entry was lost")
	}
}
