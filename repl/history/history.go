// Package history remembers the cells of this session and of earlier ones.
//
// The file has one JSON object a line, so that sessions can append to it at the
// same time, and a damaged line loses only itself:
//
//	{"version":1,"session":"RANDOM","line":3,"code":"x + 1"}
package history

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"npulab/internal/fileio"
)

const (
	formatVersion = 1
	maxBytes      = 4 << 20 // in the file and in memory; past it, the older half goes
	entryOverhead = 64
)

// Entry is a cell that was run.
type Entry struct {
	Session, Line int
	Code          string
	Result        string // its plain form; kept for this session only
}

func (e Entry) size() int { return entryOverhead + len(e.Code) + len(e.Result) }

type record struct {
	Version int    `json:"version"`
	Session string `json:"session"`
	Line    int    `json:"line"`
	Code    string `json:"code"`
}

// History is the cells of all sessions. Failing to use its file is no error: a
// session must start in a read-only home too.
type History struct {
	path, token string

	current []Entry
	bytes   int

	earlier []Entry // read on first use
	session int     // this one's number, or 0 before that
}

// DefaultPath is $NPULAB_HISTORY, or a file in the user's configuration folder.
func DefaultPath() string {
	if path, ok := os.LookupEnv("NPULAB_HISTORY"); ok {
		return path
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "npulab", "history.jsonl")
}

// Open begins a session. With an empty path nothing is stored.
func Open(path string) *History {
	if path != "" {
		path, _ = filepath.Abs(path) // a cell may change the folder
	}
	return &History{path: path, token: rand.Text()[:10]}
}

// Add records a cell before it runs, so that one that ends the process is kept too.
func (h *History) Add(line int, code string) {
	entry := Entry{Line: line, Code: code}
	if strings.TrimSpace(code) == "" || entry.size() > maxBytes/4 {
		return
	}
	for h.bytes > maxBytes {
		h.bytes -= h.current[0].size()
		h.current = h.current[1:]
	}
	h.current = append(h.current, entry)
	h.bytes += entry.size()
	if h.path != "" {
		_ = h.store(record{formatVersion, h.token, line, code})
	}
}

// SetResult records the result of a cell, if it is the last one added.
func (h *History) SetResult(line int, result string) {
	if n := len(h.current); n > 0 && h.current[n-1].Line == line && len(result) < maxBytes/4 {
		h.current[n-1].Result = result
		h.bytes += len(result)
	}
}

func (h *History) store(r record) error {
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if len(h.current) == 1 {
		if err := os.MkdirAll(filepath.Dir(h.path), 0o700); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(h.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Write(append(line, '\n')); err != nil {
		return err
	}
	if info, err := f.Stat(); err != nil || info.Size() <= maxBytes {
		return err
	}
	f.Close()
	data, err := os.ReadFile(h.path)
	if err != nil {
		return err
	}
	_, newer, _ := bytes.Cut(data[max(0, len(data)-maxBytes/2):], []byte("\n"))
	return fileio.WriteBytesAtomic(h.path, newer)
}

func (h *History) load() {
	if h.session != 0 {
		return
	}
	data, _ := os.ReadFile(h.path)
	numbers := map[string]int{}
	for line := range bytes.Lines(data) {
		var r record
		if json.Unmarshal(line, &r) != nil || r.Version != formatVersion || r.Session == h.token {
			continue
		}
		if numbers[r.Session] == 0 {
			numbers[r.Session] = len(numbers) + 1
		}
		h.earlier = append(h.earlier, Entry{Session: numbers[r.Session], Line: r.Line, Code: r.Code})
	}
	h.session = len(numbers) + 1
}

// All returns every entry, oldest first.
func (h *History) All() []Entry {
	h.load()
	all := slices.Concat(h.earlier, h.current)
	for i := range h.current {
		all[len(h.earlier)+i].Session = h.session
	}
	return all
}

// Range returns a session's lines from start up to stop, or to its end if stop
// is 0. Session 0 is this one, and a negative number counts back from it.
func (h *History) Range(session, start, stop int) []Entry {
	all := h.All()
	if session <= 0 {
		session += h.session
	}
	return slices.DeleteFunc(all, func(e Entry) bool {
		return e.Session != session || e.Line < start || stop > 0 && e.Line >= stop
	})
}

// Search returns the entries that match a pattern of * and ?. If unique, only
// the last of those with the same code counts.
func (h *History) Search(pattern string, unique bool) []Entry {
	glob := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
	matcher, err := regexp.Compile("(?s)^" + glob + "$")
	if err != nil {
		return nil
	}
	var found []Entry
	seen := map[string]bool{}
	for _, e := range slices.Backward(h.All()) {
		if !seen[e.Code] && matcher.MatchString(e.Code) {
			found = append(found, e)
			seen[e.Code] = unique
		}
	}
	slices.Reverse(found)
	return found
}
