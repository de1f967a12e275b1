// Package hub downloads models from Hugging Face into the cache that it shares
// with huggingface_hub:
//
//	models--OWNER--NAME/refs/REVISION            holds a commit's hash
//	models--OWNER--NAME/blobs/HASH               a file's content; HASH.incomplete while it comes
//	models--OWNER--NAME/snapshots/COMMIT/FILE    a link to a blob
//	.locks/models--OWNER--NAME/HASH.lock         held by whoever downloads that blob
package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"npulab/internal/progress"
)

// repository is one commit of a model.
type repository struct {
	// files has the commit's paths, or only the cached ones if offline is set.
	files []string
	// offline says why the Hub is not asked, or is nil.
	offline error

	settings
	name   reference
	commit string
}

// open lists a model's files. When the Hub cannot be reached, it falls back on the cache.
func open(ctx context.Context, name reference) (*repository, error) {
	s, err := readSettings()
	if err != nil {
		return nil, err
	}
	r := &repository{settings: s, name: name}
	if s.noNetwork {
		r.offline = errors.New("HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids downloads")
	} else {
		r.commit, r.files, r.offline = s.list(ctx, name)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case r.offline == nil:
		return r, nil
	}
	if r.listCached(); len(r.files) > 0 {
		return r, nil
	}
	if s.noNetwork {
		return nil, r.notCached()
	}
	return nil, r.offline
}

func (r *repository) notCached() error {
	return fmt.Errorf("it is not in the cache %s, and %w", r.cache, r.offline)
}

func (r *repository) listCached() {
	if r.commit = r.name.revision; !hashPattern.MatchString(r.commit) {
		saved, _ := os.ReadFile(filepath.Join(r.folder(), "refs", r.name.revision))
		if r.commit = strings.TrimSpace(string(saved)); !hashPattern.MatchString(r.commit) {
			return
		}
	}
	// What cannot be read is not cached.
	_ = fs.WalkDir(os.DirFS(r.path("")), ".", func(name string, _ fs.DirEntry, _ error) error {
		if isFile(r.path(name)) {
			r.files = append(r.files, name)
		}
		return nil
	})
}

func (r *repository) folder() string {
	return filepath.Join(r.cache, "models--"+strings.Replace(r.name.repository, "/", "--", 1))
}

// path returns where a file or a folder of the model lies once it is fetched.
func (r *repository) path(name string) string {
	return filepath.Join(r.folder(), "snapshots", r.commit, name)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// fetch downloads those of the files that the cache lacks. check, unless it is nil, may first refuse them by their first bytes.
func (r *repository) fetch(ctx context.Context, check func(Peek) error, names ...string) error {
	var missing []remoteFile
	var total int64
	for _, name := range names {
		switch {
		case isFile(r.path(name)):
			continue
		case r.offline != nil:
			return fmt.Errorf("%s: %w", name, r.notCached())
		}
		var f remoteFile
		if err := retry(ctx, func() (err error) { f, err = r.describe(ctx, name); return err }); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		missing, total = append(missing, f), total+f.size
	}
	if check != nil && total > smallBytes {
		if err := check(r.peeker(ctx, missing)); err != nil {
			return err
		}
	}
	var bar meter
	if !r.noProgress && len(missing) > 0 {
		bar.task = progress.Start(ctx, "download (MB)", megabytes(total))
		defer bar.task.Done()
	}
	for _, f := range missing {
		if err := r.store(ctx, f, &bar); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return nil
}

// smallBytes take no longer to download than to look into.
const smallBytes = 1 << 20

// Peek returns the first n bytes of one of the repository's files, or all if it has fewer, and its size.
type Peek func(name string, n int) (head []byte, size int64, err error)

func (r *repository) peeker(ctx context.Context, missing []remoteFile) Peek {
	return func(name string, n int) (head []byte, size int64, err error) {
		i := slices.IndexFunc(missing, func(f remoteFile) bool { return f.name == name })
		if i < 0 {
			return peekCached(r.path(name), n)
		}
		head = make([]byte, min(int64(n), missing[i].size))
		return head, missing[i].size, retry(ctx, func() error {
			return r.stream(ctx, missing[i], 0, int64(len(head)), func(at int64, data []byte) error {
				copy(head[at:], data)
				return nil
			})
		})
	}
}

func peekCached(path string, n int) (head []byte, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	if size, err = file.Seek(0, io.SeekEnd); err != nil {
		return nil, 0, err
	}
	head, err = io.ReadAll(io.NewSectionReader(file, 0, int64(n)))
	return head, size, err
}

// remember notes the revision's commit, for use offline. It is called once all
// that is needed has come, so that a broken update leaves the old commit in use.
func (r *repository) remember() error {
	ref := filepath.Join("refs", r.name.revision)
	saved, _ := os.ReadFile(filepath.Join(r.folder(), ref))
	if r.offline != nil || r.name.revision == r.commit || string(saved) == r.commit {
		return nil
	}
	root, err := r.openRoot()
	if err != nil {
		return err
	}
	defer root.Close()
	return r.inCache(place(root, ref, func(draft string) error { return root.WriteFile(draft, []byte(r.commit), 0o666) }))
}

// openRoot gives the handle through which the model's folder is written. No
// name and no link leads out of it.
func (r *repository) openRoot() (*os.Root, error) {
	if err := os.MkdirAll(r.folder(), 0o777); err != nil {
		return nil, r.inCache(err)
	}
	root, err := os.OpenRoot(r.folder())
	return root, r.inCache(err)
}

func (r *repository) inCache(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write to the cache %s (HF_HUB_CACHE moves it): %v", r.cache, err) //nolint:errorlint // a PathError would be cut down to its cause
}

// place has create make a file under another name, and then renames it.
func place(root *os.Root, name string, create func(draft string) error) error {
	draft := filepath.Join(filepath.Dir(name), "."+rand.Text())
	err := root.MkdirAll(filepath.Dir(name), 0o777)
	if err == nil {
		err = create(draft)
	}
	if err == nil {
		err = root.Rename(draft, name)
	}
	_ = root.Remove(draft) // it is gone unless a step failed
	return err
}
