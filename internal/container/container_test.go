package container

import (
	"bytes"
	"context"
	"hash/crc32"
	"slices"
	"testing"
)

var sample = [][]byte{[]byte("weights"), {}, []byte("12345678"), []byte("{manifest}")}

func sampleFile(t testing.TB) []byte {
	var b Builder
	for range 2 {
		for want, blob := range sample[:3] {
			if got := b.Add(slices.Clone(blob)); got != want {
				t.Fatalf("%q is blob %d, want %d", blob, got, want)
			}
		}
	}
	var file bytes.Buffer
	if err := b.Write(context.Background(), &file, 1, sample[3]); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestAnyCutOrFlippedBitIsFound(t *testing.T) {
	good := sampleFile(t)
	for _, pipe := range []bool{false, true} {
		read := func(data []byte) ([][]byte, error) {
			if pipe {
				return blobsOf(data, -1)
			}
			return blobsOf(data, int64(len(data)))
		}
		if blobs, err := read(good); err != nil || !slices.EqualFunc(blobs, sample, bytes.Equal) {
			t.Fatalf("got %q, %v", blobs, err)
		}
		for bit := range 8 * len(good) {
			flipped := slices.Clone(good)
			flipped[bit/8] ^= 1 << (bit % 8)
			for _, bad := range [][]byte{flipped, good[:bit/8], slices.Concat(good, good[:1+bit/8])} {
				if _, err := read(bad); err == nil {
					t.Errorf("%q was accepted", bad)
				}
			}
		}
	}
}

func blobsOf(data []byte, length int64) ([][]byte, error) {
	blobs, _, err := Read(bytes.NewReader(data), length, 1)
	return blobs, err
}

func FuzzRead(f *testing.F) {
	f.Add(sampleFile(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		data = slices.Clone(data)
		if len(data) >= preludeSize { // so that changes get past the checksum
			le.PutUint32(data[checksumAt:], crc32.Checksum(data[sizeAt:], castagnoli))
		}
		blobs, err := blobsOf(data, int64(len(data)))
		if err == nil && (len(blobs) == 0 || len(slices.Concat(blobs...)) > len(data)) {
			t.Errorf("%q gave %q", data, blobs)
		}
	})
}
