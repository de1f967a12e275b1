package safetensors_test

import (
	"encoding/binary"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models/internal/safetensors"
	"npulab/test/memorytest"
	"npulab/test/testenv"
)

const peer = `
import sys, numpy as np, safetensors.numpy
arrays = {t: np.arange(6).reshape(2, 3).astype(t) for t in "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split()}
arrays |= {"scalar": np.array(True), "empty": np.zeros((0, 3), "f4")}
sys.stdout.buffer.write(safetensors.numpy.save(arrays, {"format": "np"}))`

func TestAgreesWithTheSafetensorsPackage(t *testing.T) {
	data, err := exec.Command(testenv.Python(t, "safetensors", "numpy"), "-c", peer).Output()
	if err != nil {
		t.Fatal(err)
	}
	tensors, err := safetensors.Parse(data)
	if err != nil || len(tensors) != 13 {
		t.Fatalf("%d tensors: %v", len(tensors), err)
	}
	for name, got := range tensors {
		dtype, shape, values := fmt.Sprint(name[:1], 8*(name[1]-'0')), npu.Shape{2, 3}, []float64{0, 1, 2, 3, 4, 5}
		switch name {
		case "scalar":
			dtype, shape, values = "bool", nil, []float64{1}
		case "empty":
			dtype, shape, values = "f32", npu.Shape{0, 3}, nil
		}
		if got.DType().String() != dtype || !slices.Equal(got.Shape(), shape) || !slices.Equal(got.Float64s(), values) {
			t.Errorf("%s is %v", name, got)
		}
	}
}

func file(header string, body int) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, body))
}

func entry(name, dtype, shape, offsets string) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":[%s],"data_offsets":[%s]}`, name, dtype, shape, offsets)
}

func of(body int, entries ...string) []byte { return file("{"+strings.Join(entries, ",")+"}", body) }

var valid = of(12, `"__metadata__":{"a":"b"}`, entry("b", "BF16", "2", "8,12"), entry("a", "F32", "1,2", "0,8"))

func TestRefusals(t *testing.T) {
	a := entry("a", "U8", "4", "0,4")
	for words, data := range map[string][]byte{
		"not a safetensors file":     []byte("0123456789"),
		"over the limit of 16 MiB":   []byte("\xff\xff\xff\xff\xff\xff\xff\xff{}"),
		"over the limit of 65536":    of(0, slices.Repeat([]string{entry("a", "U8", "0", "0,0")}, 1<<18)...),
		"needs a dtype":              of(0, entry("a", "U8", strings.Repeat("1,", 7<<20)+"1", "0,1")),
		"two data_offsets":           of(0, `"a":null`),
		"its header: invalid":        file("{,}", 0),
		"2^44 elements":              of(4, entry("a", "F32", "4294967296,4294967296", "0,4")),
		"the file is cut short":      of(4, entry("a", "U8", "1099511627776", "0,1099511627776")),
		"size below 0":               of(4, entry("a", "U8", "-1,-4", "0,4")),
		"takes 8 bytes":              of(4, entry("a", "F32", "2", "0,4")),
		"bytes -4 to 0":              of(4, entry("a", "U8", "4", "-4,0")),
		"must start at 4":            of(6, a, entry("b", "U8", "4", "2,6")),
		"listed twice":               of(4, a, a),
		"1 bytes belong to no":       of(5, a),
		`"F6_E2M3" is not supported`: of(4, entry("a", "F6_E2M3", "4", "0,4")),
	} {
		memorytest.RefusesCheaply(t, words, func() error { _, err := safetensors.Parse(data); return err })
	}
}

func TestEveryCutIsReported(t *testing.T) {
	for n := range len(valid) + 1 {
		if _, err := safetensors.Parse(valid[:n]); (err == nil) != (n == len(valid)) {
			t.Errorf("cut at %d of %d: %v", n, len(valid), err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(valid)
	f.Fuzz(func(t *testing.T, data []byte) {
		tensors, err := safetensors.Parse(data)
		if err != nil {
			return
		}
		covered := 8 + int(binary.LittleEndian.Uint64(data))
		for _, tensor := range tensors {
			covered += len(tensor.Bytes())
		}
		if covered != len(data) {
			t.Errorf("the header and the tensors have %d of the %d bytes", covered, len(data))
		}
	})
}
