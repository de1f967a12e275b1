// Package userfile keeps results from replacing the files that inputs came from.
// Every reader opens its files here, and every writer of a result writes here, so
// neither needs to know of the other.
//
// Most values do not say which files they were computed from, so all files that the process has
// read count as inputs. There are two exceptions, for cells that are run again. A file that the
// process wrote itself may be written again in the same format. And graphs do know their files,
// so a result may replace a file of its own format that its graph did not come from.
package userfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"npulab/internal/atomicfile"
	"npulab/internal/guard"
	"npulab/internal/origin"
)

// Format names a kind of result, such as "arrays".
type Format string

// ErrClaimed ends the error for an input that is also the command's output.
var ErrClaimed = errors.New("give the output another name")

// stamp tells a file from a later one that got the same inode.
type stamp struct{ size, modified int64 }

// record is what the process has done with one file.
type record struct {
	info    fs.FileInfo
	written Format
	uses    []*use
}

// use is the reading of one file under one path. It is what a graph remembers as its origin.
type use struct {
	file *record
	// untracked counts the reads that [Track] has not vouched for, and format is that of the others.
	untracked int
	format    Format
}

// claim is a file that the running command is going to replace.
type claim struct {
	info fs.FileInfo
	name string
}

var (
	mutex   sync.Mutex
	records = map[stamp][]*record{}
	// usesOfPath still knows a file after another program has changed it.
	usesOfPath = map[string][]*use{}
	claims     []claim
)

// recordOf goes by the file's identity, which is the same under every link and spelling.
func recordOf(info fs.FileInfo) *record {
	key := stamp{info.Size(), info.ModTime().UnixNano()}
	for _, r := range records[key] {
		if os.SameFile(r.info, info) {
			return r
		}
	}
	r := &record{info: info}
	records[key] = append(records[key], r)
	return r
}

func (r *record) useAt(resolved string) *use {
	for _, u := range r.uses {
		if slices.Contains(usesOfPath[resolved], u) {
			return u
		}
	}
	u := &use{file: r}
	r.uses, usesOfPath[resolved] = append(r.uses, u), append(usesOfPath[resolved], u)
	return u
}

func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if full, err := filepath.Abs(path); err == nil {
		path = full
	}
	return path
}

// withFile calls use under the lock, if path is a regular file. Pipes and devices are never replaced.
func withFile(path string, use func(r *record, resolved string) error) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	resolved := resolve(path)
	mutex.Lock()
	defer mutex.Unlock()
	return use(recordOf(info), resolved)
}

// Open is [os.Open] for an input.
func Open(path string) (*os.File, error) {
	if err := Note(path); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Note counts a file as an input without opening it. That is for a part of a model
// that is read later or not at all, and for what another program reads for us.
// It fails if the file is claimed, and the file is safe whether or not the caller then stops.
func Note(path string) error {
	return withFile(path, func(r *record, resolved string) error {
		r.useAt(resolved).untracked++
		for _, c := range claims {
			if os.SameFile(c.info, r.info) {
				return &fs.PathError{Op: "open", Path: path, Err: fmt.Errorf("it is the same file as %s, which would replace it; %w", c.name, ErrClaimed)}
			}
		}
		return nil
	})
}

// Track says that the file which was just opened is read in a format, and that the caller will
// give each graph that it makes of it to [origin.Mark]. [WriteFrom] can then tell those from other graphs.
func Track(path string, format Format) origin.File {
	var u *use
	_ = withFile(path, func(r *record, resolved string) error {
		if u = r.useAt(resolved); u.untracked > 0 {
			u.untracked, u.format = u.untracked-1, format
		}
		return nil
	})
	return u
}

// Claim says that a command will write path, which errors call name. From then on the
// file cannot be an input, so the command fails as it loads, before any long work.
func Claim(path, name string) error {
	return withFile(path, func(r *record, resolved string) error {
		claims = append(claims, claim{r.info, name})
		if r.written != "" {
			return nil
		}
		return r.refuse(path, resolved, "", nil)
	})
}

// Adopt lets a file be rewritten in a format, as if the process had written it.
// It is for a file that is read in order to be updated.
func Adopt(path string, format Format) {
	_ = withFile(path, func(r *record, _ string) error {
		r.written = format
		return nil
	})
}

// Reset forgets all files, as the end of the process would.
func Reset() {
	mutex.Lock()
	defer mutex.Unlock()
	clear(records)
	clear(usesOfPath)
	claims = nil
}

// refuse allows a result to replace only what it cannot have come from. Its graph is nil if it has none.
func (r *record) refuse(path, resolved string, format Format, g origin.Holder) error {
	for _, u := range slices.Concat(r.uses, usesOfPath[resolved]) {
		isOwn := format != "" && u.file.written == format
		isUnrelated := u.untracked == 0 && u.format == format && origin.Lacks(g, u)
		if !isOwn && !isUnrelated {
			return fmt.Errorf("cannot write %s: it is the same file as one that an input was read from; give another name, or remove the file first", path)
		}
	}
	return nil
}

// Check returns an error if path is an input that [Write] may not change.
func Check(path string, format Format) error { return check(path, format, nil) }

func check(path string, format Format, g origin.Holder) error {
	return withFile(path, func(r *record, resolved string) error {
		if r.written == format {
			return nil
		}
		return r.refuse(path, resolved, format, g)
	})
}

// CheckEarlier is for a result that is written before all inputs are known. It refuses to replace a
// file that does not look like an earlier such result, by its extension or by a mark near its start.
func CheckEarlier(path, extension, mark string) error {
	return withFile(path, func(_ *record, resolved string) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		start, err := io.ReadAll(io.LimitReader(f, 1<<20))
		if err != nil || len(start) == 0 || strings.EqualFold(filepath.Ext(resolved), extension) || bytes.Contains(start, []byte(mark)) {
			return err
		}
		return fmt.Errorf("cannot write %s: it is no %s file, and may be an input; give another name, or remove the file first", path, extension)
	})
}

// Write is [atomicfile.Write] for a result. It refuses to replace an input, but succeeds if that already holds the same bytes.
func Write(path string, format Format, fill func(io.Writer) error) error {
	return WriteFrom(nil, path, format, fill)
}

// WriteFrom is [Write] for a result that was made from a graph.
func WriteFrom(g origin.Holder, path string, format Format, fill func(io.Writer) error) error {
	guarded := func(w io.Writer) (err error) {
		defer guard.Begin().End(&err)
		return fill(w)
	}
	if err := check(path, format, g); err != nil {
		if holds(path, guarded) {
			return nil
		}
		return err
	}
	if err := atomicfile.Write(path, guarded); err != nil {
		return err
	}
	Adopt(path, format)
	return nil
}

// WriteBytes is [Write] for content that is already in memory.
func WriteBytes(path string, format Format, data []byte) error {
	return Write(path, format, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// holds reports whether the file has just what fill writes.
func holds(path string, fill func(io.Writer) error) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	rest := bufio.NewReader(f)
	if fill(comparer{rest}) != nil {
		return false
	}
	_, err = rest.ReadByte()
	return errors.Is(err, io.EOF)
}

// comparer fails at the first write that differs from what it reads.
type comparer struct{ rest *bufio.Reader }

func (c comparer) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, c.rest.Size()) {
		if stored, _ := c.rest.Peek(len(chunk)); !bytes.Equal(stored, chunk) {
			return 0, errors.New("the file holds other bytes")
		}
		_, _ = c.rest.Discard(len(chunk)) // They are in the buffer.
	}
	return len(data), nil
}
