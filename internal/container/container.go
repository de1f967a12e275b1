// Package container is the framing of an artifact file: numbered blobs of
// bytes, with a version and a checksum. Integers are little-endian.
//
//	magic     8 bytes, "\x89NPULAB\n"
//	version   uint32; nothing after it is read if it is too new
//	checksum  uint32, the CRC-32C of all that follows
//	size      uint64, of the whole file
//	blobs     each a uint64 length, then its bytes, then zeros up to a multiple of 8
package container

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"npulab/internal/fileio"
	"npulab/internal/memory"
	"npulab/internal/version"
)

const (
	magic       = "\x89NPULAB\n"
	versionAt   = 8
	checksumAt  = 12
	sizeAt      = 16
	preludeSize = 24

	// maxSize bounds a file, which is read into memory whole.
	maxSize = 64 << 30
	// chunk is how much is written between looks at the context.
	chunk = 16 << 20
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Damaged returns the error for an artifact whose content is wrong.
func Damaged(cause error) error {
	if _, ok := errors.AsType[*version.NewerError](cause); ok {
		return cause // a part from a later release is no damage
	}
	return fmt.Errorf("the artifact is damaged (%w); copy or compile it again", cause)
}

// Builder collects blobs, and does not copy them.
type Builder struct {
	blobs      [][]byte
	byChecksum map[uint32][]int
}

// Add returns the number of a blob. Equal blobs are stored once.
func (b *Builder) Add(data []byte) int {
	sum := crc32.Checksum(data, castagnoli)
	for _, i := range b.byChecksum[sum] {
		if bytes.Equal(b.blobs[i], data) {
			return i
		}
	}
	if b.byChecksum == nil {
		b.byChecksum = map[uint32][]int{}
	}
	b.byChecksum[sum] = append(b.byChecksum[sum], len(b.blobs))
	b.blobs = append(b.blobs, data)
	return len(b.blobs) - 1
}

func padding(length int) int { return -length & 7 }

// Write writes the blobs that were added, and then last.
func (b *Builder) Write(ctx context.Context, w io.Writer, version uint32, last []byte) error {
	var parts [][]byte
	size := uint64(preludeSize)
	for _, blob := range append(slices.Clip(b.blobs), last) {
		parts = append(parts, le.AppendUint64(nil, uint64(len(blob))), blob, make([]byte, padding(len(blob))))
		size += uint64(8 + len(blob) + padding(len(blob)))
	}
	if size > maxSize {
		return fmt.Errorf("the artifact would take %d bytes, over the limit of %d GiB", size, maxSize>>30)
	}
	parts = slices.Insert(parts, 0, le.AppendUint64(nil, size))
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	for _, part := range slices.Insert(parts, 0, le.AppendUint32(le.AppendUint32([]byte(magic), version), sum)) {
		for piece := range slices.Chunk(part, chunk) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
	}
	return nil
}

// Read returns the blobs of a file, of which there is at least one, and its format version.
// length is the file's, or -1 if it is a pipe. No more is allocated than the file really holds.
func Read(r io.Reader, length int64, newestVersion uint32) (blobs [][]byte, format uint32, err error) {
	prelude, err := io.ReadAll(io.LimitReader(r, preludeSize))
	if err != nil {
		return nil, 0, err
	}
	size, err := checkPrelude(prelude, newestVersion)
	if err != nil {
		return nil, 0, err
	}
	var body []byte
	switch length {
	case size:
		if body, err = memory.Make[byte](int(size - preludeSize)); err == nil {
			_, err = io.ReadFull(r, body)
		}
	case -1:
		body, err = io.ReadAll(io.LimitReader(r, size-preludeSize+1))
		length = int64(preludeSize + len(body))
	}
	switch {
	case err != nil:
		return nil, 0, err
	case length < size:
		return nil, 0, fmt.Errorf("the artifact is cut short: it has %d of its %d bytes; copy or compile it again", length, size)
	case length > size:
		return nil, 0, Damaged(fmt.Errorf("it goes on past its %d bytes", size))
	case crc32.Update(crc32.Checksum(prelude[sizeAt:], castagnoli), castagnoli, body) != le.Uint32(prelude[checksumAt:]):
		return nil, 0, Damaged(errors.New("its checksum does not match"))
	}
	blobs, err = split(body)
	return blobs, le.Uint32(prelude[versionAt:]), err
}

// checkPrelude returns the size that the file claims.
func checkPrelude(prelude []byte, newestVersion uint32) (int64, error) {
	switch {
	case len(prelude) == 0:
		return 0, errors.New("the file is empty; make an artifact with npusim compile")
	case fileio.IsLFSPointer(prelude):
		return 0, fileio.ErrLFSPointer
	case !bytes.HasPrefix([]byte(magic), prelude[:min(len(prelude), len(magic))]):
		return 0, errors.New("it is not an npulab artifact; make one with npusim compile")
	case len(prelude) < preludeSize:
		return 0, fmt.Errorf("the artifact is cut short after %d bytes; copy or compile it again", len(prelude))
	}
	format, size := le.Uint32(prelude[versionAt:]), le.Uint64(prelude[sizeAt:])
	if err := version.CheckFormat("the artifact", int(format), int(newestVersion)); err != nil {
		return 0, fmt.Errorf("%w, or compile the model again", err)
	}
	switch {
	case size > maxSize:
		return 0, Damaged(fmt.Errorf("it claims %d bytes, over the limit of %d GiB", size, maxSize>>30))
	case format == 0 || size <= preludeSize || size%8 != 0:
		return 0, Damaged(fmt.Errorf("it claims version %d and %d bytes", format, size))
	}
	return int64(size), nil
}

// split takes a body whose length is a multiple of 8.
func split(body []byte) ([][]byte, error) {
	var blobs [][]byte
	for len(body) > 0 {
		length, rest := le.Uint64(body), body[8:]
		if length > uint64(len(rest)) {
			return nil, Damaged(fmt.Errorf("a part claims %d bytes, and %d are left", length, len(rest)))
		}
		n := int(length)
		blobs, body = append(blobs, rest[:n:n]), rest[n+padding(n):]
	}
	return blobs, nil
}
