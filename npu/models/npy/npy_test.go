package npy_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"runtime"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models/npy"
	"npulab/npu/ref"
)

func array(header, data string) string {
	return string(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header)))) + header + data
}

func bytesOfShape(shape, data string) string {
	return array("{'descr': '|u1', 'fortran_order': False, 'shape': "+shape+", }\n", data)
}

func read(file string) (*npu.Tensor, error) {
	return npy.Read(strings.NewReader(file), int64(len(file)))
}

func readArchive(file string) (npu.Feed, error) {
	return npy.ReadArchive(strings.NewReader(file), int64(len(file)))
}

// archive stores content under each header, as it is and whatever the header claims.
func archive(t testing.TB, content string, headers ...zip.FileHeader) string {
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	for _, h := range headers {
		create := w.CreateHeader
		if h.UncompressedSize64 > 0 {
			create, h.CompressedSize64 = w.CreateRaw, uint64(len(content))
		}
		entry, err := create(&h)
		if err == nil {
			_, err = entry.Write([]byte(content))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestHeadersOfOtherWriters(t *testing.T) {
	for header, data := range map[string]string{
		`{"shape":(2L, 3L),"fortran_order":False,"descr":"u1"}`:          "\x01\x02\x03\x04\x05\x06",
		"{'descr': '>i2', 'fortran_order': True, 'shape': ( 2,3, )}\r\n": "\x00\x01\x00\x04\x00\x02\x00\x05\x00\x03\x00\x06",
	} {
		got, err := read(array(header, data))
		if err != nil || !slices.Equal(got.Shape(), npu.Shape{2, 3}) || !slices.Equal(got.Float64s(), []float64{1, 2, 3, 4, 5, 6}) {
			t.Errorf("%s: got %v, %v", header, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for file, want := range map[string]string{
		bytesOfShape("(100000, 100000)", "x"):            "claims u8[100000x100000], which takes 10000000000 bytes, but 1 follow",
		bytesOfShape("(4294967296, 4294967296)", ""):     "takes 18446744073709551616 bytes",
		bytesOfShape("(99999999999999999999,)", ""):      "too large",
		bytesOfShape("(0, 9007199254740992)", ""):        "over the limit",
		bytesOfShape("(-1,)", ""):                        "header is damaged",
		"\x93NUMPY\x02\x00\xff\xff\xff\xff":              "claims 4294967295 bytes for itself",
		"\x93NUMPY\x04\x00":                              "version 4.0 is not supported",
		array("{'descr': '<f4', 'shape': (1,)}", "1234"): "header is damaged",
	} {
		if _, err := read(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q", file, err, want)
		}
	}
	good, x := bytesOfShape("(4,)", "abcd"), zip.FileHeader{Name: "x.npy"}
	for want, file := range map[string]string{
		`"x.npy" claims 1073741824 bytes`:     archive(t, good, zip.FileHeader{Name: "x.npy", UncompressedSize64: 1 << 30}),
		"more than 300 MiB, the limit":        archive(t, strings.Repeat("0", 3<<20), zip.FileHeader{Name: "x.npy", UncompressedSize64: 3 << 30}),
		`two arrays named "x"`:                archive(t, good, x, x),
		`"data.pkl": it is not a NumPy array`: archive(t, "\x80\x02pickle", zip.FileHeader{Name: "data.pkl"}),
		`"x": it cannot be read: `:            strings.Replace(archive(t, good, x), "abcd", "abcx", 1),
	} {
		if _, err := readArchive(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

// bombs are small files that ask for much memory or time.
func bombs(t testing.TB) map[string]func() error {
	zeros := bytesOfShape("(70000000,)", strings.Repeat("\x00", 70e6))
	one := archive(t, zeros, zip.FileHeader{Name: "x.npy", Method: zip.Deflate})
	entries := make([]zip.FileHeader, 80)
	for i := range entries {
		entries[i] = zip.FileHeader{Name: strings.Repeat("x", i), Method: zip.Deflate}
	}
	many := archive(t, bytesOfShape("(1000000,)", zeros[len(zeros)-1e6:]), entries...)
	huge := bytesOfShape("(10000000000,)", "x")
	zipped := archive(t, huge, zip.FileHeader{Name: "x.npy", Method: zip.Deflate})
	return map[string]func() error{
		"one large entry":      func() error { _, err := readArchive(one); return err },
		"many small entries":   func() error { _, err := readArchive(many); return err },
		"a huge shape":         func() error { _, err := read(huge); return err },
		"a huge shape, zipped": func() error { _, err := readArchive(zipped); return err },
		"a huge header":        func() error { _, err := read("\x93NUMPY\x02\x00\xff\xff\xff\x7f"); return err },
	}
}

func TestBombsAreRefusedUnread(t *testing.T) {
	for name, load := range bombs(t) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := load()
		runtime.ReadMemStats(&after)
		if bytes := after.TotalAlloc - before.TotalAlloc; err == nil || bytes > 1<<20 {
			t.Errorf("%s: %d bytes were allocated, and the error is %v", name, bytes, err)
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, load := range bombs(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if load() == nil {
					b.Fatal("it was read")
				}
			}
		})
	}
}

func TestArchiveMadeByHand(t *testing.T) {
	arrays, err := readArchive(archive(t, bytesOfShape("()", "a"), zip.FileHeader{Name: "x.npy"}, zip.FileHeader{Name: "__MACOSX/._x.npy"}))
	if err != nil || len(arrays) != 1 || arrays["x"] == nil {
		t.Errorf("got %v, %v", arrays, err)
	}
}

// checkRoundTrip wants what was read to survive being written and read again.
func checkRoundTrip(t *testing.T, arrays npu.Feed) {
	var file strings.Builder
	if err := npy.WriteArchive(&file, arrays); err != nil {
		t.Fatal(err)
	}
	again, err := readArchive(file.String())
	for name, want := range arrays {
		if c := ref.Compare(again[name], want); !c.Identical {
			t.Fatalf("%q: %v\n%v", name, err, c)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(bytesOfShape("(2, 2)", "abcd"))
	f.Add(array("{'descr': '>f2', 'fortran_order': True, 'shape': (2, 1, 2)}", "abcdefgh"))
	f.Fuzz(func(t *testing.T, file string) {
		if x, err := read(file); err == nil {
			checkRoundTrip(t, npu.Feed{"x": x})
		}
	})
}

func FuzzReadArchive(f *testing.F) {
	f.Add(archive(f, bytesOfShape("(2, 2)", "abcd"), zip.FileHeader{Name: "a.npy"}, zip.FileHeader{Name: "b.npy", Method: zip.Deflate}))
	f.Fuzz(func(t *testing.T, file string) {
		if arrays, err := readArchive(file); err == nil {
			checkRoundTrip(t, arrays)
		}
	})
}
