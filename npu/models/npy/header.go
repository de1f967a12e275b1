package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"npulab/internal/abort"
	"npulab/npu"
)

const (
	magic = "\x93NUMPY"
	// maxHeaderBytes is all that version 1 can state, and far more than a plain array needs.
	maxHeaderBytes = 1<<16 - 1
	// maxDictBytes is how much of it is searched, so that many long headers cannot stall a reader.
	maxDictBytes = 1024
)

// typeCodes are NumPy's names for the types, without the byte order.
var typeCodes = map[npu.DType]string{
	npu.F16: "f2", npu.F32: "f4", npu.F64: "f8", npu.Bool: "b1",
	npu.I8: "i1", npu.I16: "i2", npu.I32: "i4", npu.I64: "i8",
	npu.U8: "u1", npu.U16: "u2", npu.U32: "u4", npu.U64: "u8",
}

type header struct {
	dtype     npu.DType
	bigEndian bool
	fortran   bool
	shape     npu.Shape
	size      int64 // of the header itself, in bytes
}

func readHeader(r io.Reader) header {
	var start [len(magic) + 2]byte
	n, err := io.ReadFull(r, start[:])
	if !strings.HasPrefix(magic, string(start[:min(n, len(magic))])) {
		abort.Withf("it is not a NumPy array; save one with numpy.save")
	}
	if err != nil {
		abort.With(readError(err))
	}
	var length [4]byte
	width := len(length)
	switch major, minor := start[len(magic)], start[len(magic)+1]; {
	case major < 1 || major > 3 || minor != 0:
		abort.Withf(".npy version %d.%d is not supported, only 1.0 to 3.0", major, minor)
	case major == 1:
		width = 2
	}
	readFull(r, length[:width])
	size := binary.LittleEndian.Uint32(length[:])
	if size > maxHeaderBytes {
		abort.Withf("the header claims %d bytes for itself, over the limit of %d", size, maxHeaderBytes)
	}
	text := make([]byte, size)
	readFull(r, text)
	h := parseHeader(string(text))
	h.size = int64(len(start) + width + len(text))
	return h
}

func readFull(r io.Reader, into []byte) {
	if _, err := io.ReadFull(r, into); err != nil {
		abort.With(readError(err))
	}
}

func readError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it is truncated; copy or save it again")
	}
	return fmt.Errorf("it cannot be read: %w", err)
}

// The header is a Python dict of three keys, in any order.
var (
	descrEntry   = regexp.MustCompile(`['"]descr['"]\s*:\s*(\[|['"]([<>|=]?)([^'"]*)['"])`)
	fortranEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)\b`)
	shapeEntry   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(((?:\s*\d+L?\s*,)*\s*(?:\d+L?)?)\s*\)`)
	number       = regexp.MustCompile(`\d+`)
)

func parseHeader(text string) header {
	text = strings.TrimSpace(text)
	text = text[:min(len(text), maxDictBytes)]
	descr, fortran, shape := descrEntry.FindStringSubmatch(text), fortranEntry.FindStringSubmatch(text), shapeEntry.FindStringSubmatch(text)
	if descr != nil && descr[1] == "[" {
		abort.Withf("structured arrays are not supported; save each field as an array of its own")
	}
	if descr == nil || fortran == nil || shape == nil {
		abort.Withf("the header is damaged: %.80q lacks a valid descr, fortran_order or shape", text)
	}
	h := header{bigEndian: descr[2] == ">", fortran: fortran[1] == "True"}
	for dtype, code := range typeCodes {
		if code == descr[3] {
			h.dtype = dtype
		}
	}
	switch {
	case strings.HasPrefix(descr[3], "O"):
		abort.Withf("it holds pickled Python objects, which are never read; save a plain array, as in a.astype(numpy.float32)")
	case h.dtype == 0:
		abort.Withf("the NumPy type %.20q is not supported; convert it, as in a.astype(numpy.float32)", descr[2]+descr[3])
	}
	for _, digits := range number.FindAllString(shape[1], -1) {
		size, err := strconv.Atoi(digits)
		if err != nil {
			abort.Withf("the header claims a size of %.40s, which is too large", digits)
		}
		h.shape = append(h.shape, size)
	}
	return h
}

// encodeHeader gives version 1.0, padded as NumPy pads it.
func encodeHeader(dtype npu.DType, shape npu.Shape) []byte {
	order := "<"
	if dtype.Bits() == 8 {
		order = "|"
	}
	sizes := strings.ReplaceAll(strings.Trim(shape.String(), "[]"), "x", ", ")
	if len(shape) == 1 {
		sizes += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, typeCodes[dtype], sizes)
	const alignment, fixedBytes = 64, len(magic) + 4
	text += strings.Repeat(" ", alignment-1-(fixedBytes+len(text))%alignment) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text))), text...)
}
