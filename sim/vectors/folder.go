package vectors

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/fileio"
)

const fileFormat fileio.Format = "vectors"

// folder is an export under way. Its files wait in a folder of their own until all are whole. Its methods abort on a fault.
type folder struct {
	dir, staging string
	earlier      map[string]string // the files of the export that is there
	files        map[string]*file
	bytes        int64
	limit        limitError
	made         bool
	remove       func()
}

type file struct {
	folder *folder
	os     *os.File
	buffer *bufio.Writer
	hash   hash.Hash
}

func openFolder(dir string, limit limitError) *folder {
	f := &folder{dir: dir, limit: limit, staging: filepath.Join(dir, ".npulab-"+rand.Text()), files: map[string]*file{}}
	if info, err := os.Stat(dir); err != nil {
		f.check(os.MkdirAll(dir, 0o777))
		f.made = true
	} else if !info.IsDir() {
		abort.Withf("cannot write vectors to %s: it is a file; give a folder", dir)
	}
	if _, err := os.Lstat(filepath.Join(dir, manifestFile)); err == nil {
		m, err := readManifest(dir)
		if err != nil {
			abort.Withf("cannot write vectors to %s: its %s is not one that this npulab can replace; give another folder", dir, manifestFile)
		}
		f.earlier = m.Files
	}
	f.check(os.Mkdir(f.staging, 0o777))
	f.remove = fileio.RemoveOnExit(f.staging)
	return f
}

func (f *folder) check(err error) {
	if err != nil {
		abort.Withf("cannot write vectors to %s: %w", f.dir, fileio.Cause(err))
	}
}

// close removes what a failed export has made.
func (f *folder) close() {
	for _, file := range f.files {
		file.os.Close()
	}
	if f.remove(); f.made {
		os.Remove(f.dir) // only if it is empty
	}
}

// digest returns the SHA-256 of a regular file, or "".
func digest(path string) string {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// isEarlier reports whether a file is just as the earlier export wrote it.
func (f *folder) isEarlier(name string) bool {
	return f.earlier[name] != "" && f.earlier[name] == digest(filepath.Join(f.dir, name))
}

// create starts a file, unless that would replace an input or anything of the user's.
func (f *folder) create(name string) *file {
	path := filepath.Join(f.dir, name)
	abort.Check(fileio.Check(path, fileFormat))
	if _, err := os.Lstat(path); err == nil && name != manifestFile && !f.isEarlier(name) {
		abort.Withf("cannot write %s: the file there is not from an earlier export, or has been changed since; move it, or give another folder", path)
	}
	created, err := os.Create(filepath.Join(f.staging, name))
	f.check(err)
	sum := sha256.New()
	f.files[name] = &file{f, created, bufio.NewWriterSize(io.MultiWriter(created, sum), 1<<16), sum}
	return f.files[name]
}

func (f *file) Write(data []byte) (int, error) {
	f.folder.bytes += int64(len(data))
	return f.buffer.Write(data)
}

func (f *file) put(data []byte) {
	_, err := f.Write(data)
	if f.folder.check(err); f.folder.bytes > f.folder.limit.limit {
		abort.With(f.folder.limit)
	}
}

// finish closes the file if it is open, and returns its digest.
func (f *file) finish() string {
	if f.buffer != nil {
		f.folder.check(cmp.Or(f.buffer.Flush(), f.os.Close()))
		f.buffer = nil
	}
	return hex.EncodeToString(f.hash.Sum(nil))
}

// commit moves the files into place, the manifest last, and removes those of the earlier export that are left.
func (f *folder) commit(m *Manifest) {
	m.Files = map[string]string{}
	for name, file := range f.files {
		m.Files[name] = file.finish()
	}
	manifest := f.create(manifestFile)
	manifest.put(append(abort.Must(json.MarshalIndent(m, "", " ")), '\n'))
	manifest.finish()
	for name := range f.earlier {
		if path := filepath.Join(f.dir, name); f.files[name] == nil && f.isEarlier(name) && fileio.Check(path, fileFormat) == nil {
			f.check(os.Remove(path))
		}
	}
	for _, name := range append(slices.Sorted(maps.Keys(m.Files)), manifestFile) {
		f.check(os.Rename(filepath.Join(f.staging, name), filepath.Join(f.dir, name)))
		fileio.Adopt(filepath.Join(f.dir, name), fileFormat)
	}
	m.dir, m.bytes = f.dir, f.bytes
}

// read gives use one of the export's files, and aborts if that is not as it was written.
func (m *Manifest) read(name string, use func(*bufio.Reader)) {
	path := filepath.Join(m.dir, name)
	changed := fmt.Errorf("%s is not the file that the manifest lists; export the vectors again", path)
	if m.Files[name] == "" {
		abort.With(changed)
	}
	file, err := os.Open(path)
	if err != nil {
		abort.Withf("cannot read %s: %w; export the vectors again", path, fileio.Cause(err))
	}
	defer file.Close()
	sum := sha256.New()
	r := bufio.NewReaderSize(io.TeeReader(withoutReturns(name, file), sum), 1<<16)
	err = abort.Try(func() { use(r) })
	if _, unread := io.Copy(io.Discard, r); unread != nil || hex.EncodeToString(sum.Sum(nil)) != m.Files[name] {
		abort.With(changed)
	}
	abort.Check(err)
}

// withoutReturns undoes what git does to a text file on Windows.
func withoutReturns(name string, r io.Reader) io.Reader {
	if filepath.Ext(name) == ".bin" {
		return r
	}
	return returnDropper{r}
}

type returnDropper struct{ io.Reader }

func (r returnDropper) Read(data []byte) (int, error) {
	n, err := r.Reader.Read(data)
	if bytes.IndexByte(data[:n], '\r') >= 0 { // which is far quicker to rule out
		n = len(slices.DeleteFunc(data[:n], func(b byte) bool { return b == '\r' }))
	}
	return n, err
}
