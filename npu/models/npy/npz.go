package npy

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"npulab/npu"
)

const (
	// A compressed archive may grow to smallBytes, or else maxGrowth times, up to maxExpandedBytes.
	smallBytes       = 64 << 20
	maxGrowth        = 100
	maxExpandedBytes = 2 << 30
	// maxDeflateRatio is the most that the format can reach.
	maxDeflateRatio = 1032
)

// ReadArchive reads the arrays of a .npz file of the given size, compressed or
// not. It refuses a compressed one that would expand to more than 2 GiB, or to
// more than both 64 MiB and 100 times its size.
func ReadArchive(r io.ReaderAt, size int64) (npu.Feed, error) {
	archive, err := zip.NewReader(r, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // names are never used as paths
		return nil, fmt.Errorf("the archive is truncated or damaged (%w); copy or save it again", err)
	}
	limit := max(size, smallBytes, min(maxGrowth*size, maxExpandedBytes))
	room := uint64(limit)
	for _, f := range archive.File {
		if f.UncompressedSize64/maxDeflateRatio > min(f.CompressedSize64, uint64(size)) {
			return nil, fmt.Errorf("the archive is damaged: %q claims %d bytes, more than the file can hold", f.Name, f.UncompressedSize64)
		}
		if f.UncompressedSize64 > room {
			return nil, fmt.Errorf("the archive expands to more than %d MiB, the limit for a file of %d bytes; save it uncompressed, with numpy.savez", limit>>20, size)
		}
		room -= f.UncompressedSize64
	}
	arrays := npu.Feed{}
	for _, f := range archive.File {
		if strings.HasSuffix(f.Name, "/") || strings.HasPrefix(f.Name, "__MACOSX/") {
			continue // left by zipping .npy files by hand
		}
		name := strings.TrimSuffix(f.Name, ".npy")
		if arrays[name] != nil {
			return nil, fmt.Errorf("the archive has two arrays named %q", name)
		}
		if arrays[name], err = readEntry(f); err != nil {
			return nil, fmt.Errorf("array %q: %w", name, err)
		}
	}
	return arrays, nil
}

func readEntry(f *zip.File) (*npu.Tensor, error) {
	r, err := f.Open()
	if err != nil {
		return nil, readError(err)
	}
	defer r.Close()
	t, err := Read(r, int64(f.UncompressedSize64))
	if err != nil {
		return nil, err
	}
	// The checksum is tested at the end of the entry.
	if _, err := io.Copy(io.Discard, r); err != nil {
		return nil, readError(err)
	}
	return t, nil
}

// WriteArchive writes an uncompressed .npz file. Equal arrays give equal bytes.
func WriteArchive(w io.Writer, arrays npu.Feed) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)})
		if err == nil {
			err = Write(entry, arrays[name])
		}
		if err != nil {
			return fmt.Errorf("array %q: %w", name, err)
		}
	}
	return archive.Close()
}
