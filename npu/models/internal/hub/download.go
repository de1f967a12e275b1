package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"npulab/internal/progress"
)

// meter shows the bytes of several files on one bar.
type meter struct {
	task     *progress.Task
	finished int64 // bytes of earlier files
	shown    int
}

func megabytes(bytes int64) int { return int((bytes + 1e6 - 1) / 1e6) }

func (m *meter) reach(offset int64) {
	now := megabytes(m.finished + offset)
	m.task.Add(now - m.shown)
	m.shown = now
}

// store downloads a file's blob, unless another commit or process has, and links to it.
func (r *repository) store(ctx context.Context, f remoteFile, bar *meter) error {
	root, err := r.openRoot()
	if err != nil {
		return err
	}
	defer root.Close()
	locks := filepath.Join(r.cache, ".locks", filepath.Base(r.folder()))
	if err := cmp.Or(os.MkdirAll(locks, 0o777), root.MkdirAll("blobs", 0o777)); err != nil {
		return r.inCache(err)
	}
	lock := flock.New(filepath.Join(locks, f.hash+".lock"), flock.SetPermissions(0o664))
	defer lock.Close()
	// Some network file systems have no locks. The checksum guards those.
	if _, _ = lock.TryLockContext(ctx, firstPause); ctx.Err() != nil {
		return ctx.Err()
	}
	blob, pointer := filepath.Join("blobs", f.hash), filepath.Join("snapshots", r.commit, f.name)
	if isFile(r.path(f.name)) {
		return nil
	}
	if !isFile(filepath.Join(r.folder(), blob)) {
		if err := retry(ctx, func() error { return r.download(ctx, root, blob, f, bar) }); err != nil {
			return err
		}
	}
	bar.reach(f.size)
	bar.finished += f.size
	return r.inCache(place(root, pointer, func(draft string) error {
		target, _ := filepath.Rel(filepath.Dir(pointer), blob) // both are relative
		if !r.noSymlinks && root.Symlink(target, draft) == nil || root.Link(blob, draft) == nil {
			return nil
		}
		return root.Rename(blob, draft)
	}))
}

// download completes a blob's partial file, and renames that if its checksum is right.
func (r *repository) download(ctx context.Context, root *os.Root, blob string, f remoteFile, bar *meter) error {
	partial := blob + ".incomplete"
	file, err := root.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return r.inCache(err)
	}
	defer file.Close()
	have, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return r.inCache(err)
	}
	if have < f.size {
		if err := r.receive(ctx, file, have, f, bar); err != nil {
			return err
		}
	}
	intact, err := hasChecksum(file, f)
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return r.inCache(err)
	}
	if !intact {
		damaged := transientError{error: errors.New("what came does not have the checksum that the Hub gives; try again later")}
		return cmp.Or(r.inCache(root.Remove(partial)), error(damaged))
	}
	return r.inCache(root.Rename(partial, blob))
}

// receive writes the file's bytes from offset on.
func (r *repository) receive(ctx context.Context, file *os.File, offset int64, f remoteFile, bar *meter) error {
	return r.stream(ctx, f, offset, f.size, func(at int64, data []byte) error {
		_, err := file.WriteAt(data, at)
		bar.reach(at + int64(len(data)))
		return r.inCache(err)
	})
}

// stream hands out the file's bytes from offset up to end, or from its start if the server knows no ranges.
func (r *repository) stream(ctx context.Context, f remoteFile, offset, end int64, use func(at int64, data []byte) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(r.stallTimeout, func() { cancel(errors.New("nothing came in time (HF_HUB_DOWNLOAD_TIMEOUT)")) })
	defer watchdog.Stop()
	span := ""
	if end < f.size {
		span = fmt.Sprintf("bytes=%d-%d", offset, end-1)
	} else if offset > 0 {
		span = fmt.Sprintf("bytes=%d-", offset)
	}
	response, err := r.request(ctx, http.MethodGet, f.address, span)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusPartialContent {
		offset = 0
	}
	buffer := make([]byte, 1<<20)
	for offset < end {
		watchdog.Reset(r.stallTimeout)
		n, err := response.Body.Read(buffer[:min(int64(len(buffer)), end-offset)])
		watchdog.Stop()
		if err := use(offset, buffer[:n]); err != nil {
			return err
		}
		if offset += int64(n); err != nil && offset < end {
			return transientError{error: fmt.Errorf("the download stopped at byte %d of %d: %w; load it again to resume", offset, f.size, cmp.Or(context.Cause(ctx), err))}
		}
	}
	return nil
}

// hasChecksum hashes what is on the disk, in each way that f's hash may have been made.
func hasChecksum(file *os.File, f remoteFile) (bool, error) {
	matches := func(h hash.Hash, prefix string) (bool, error) {
		_, err := io.Copy(h, io.MultiReader(strings.NewReader(prefix), io.NewSectionReader(file, 0, f.size+1)))
		return hex.EncodeToString(h.Sum(nil)) == f.hash, err
	}
	gitPrefix := fmt.Sprintf("blob %d\x00", f.size)
	if len(f.hash) == 2*sha1.Size {
		return matches(sha1.New(), gitPrefix)
	}
	if ok, err := matches(sha256.New(), ""); ok || err != nil {
		return ok, err
	}
	return matches(sha256.New(), gitPrefix)
}
