package npu

import "npulab/internal/simd"

// Elements is a run of values of one type, as operators take and give them.
type Elements struct {
	DType DType
	// Data holds the values in the type's [DType.Working] type.
	Data []byte
}

// Working returns F32 if that holds every value of t, and otherwise t itself.
func (t DType) Working() DType {
	if t.Bits() <= 16 {
		return F32
	}
	return t
}

// Len returns the number of values.
func (e Elements) Len() int { return 8 * len(e.Data) / e.DType.Working().Bits() }

// Slice returns the values from lo up to hi.
func (e Elements) Slice(lo, hi int) Elements {
	width := e.DType.Working().Bytes(1)
	return Elements{e.DType, e.Data[lo*width : hi*width]}
}

// Float32s returns the values where they lie if they are held as float32, and otherwise rounds them into space.
func (e Elements) Float32s(space []float32) []float32 {
	if e.DType.Working() == F32 {
		return simd.As[float32](e.Data)
	}
	e.DType.LoadFloat32s(space[:e.Len()], e.Data, 0)
	return space[:e.Len()]
}

// Words fills dst from the values, from number first on.
func (e Elements) Words(dst []Word, first int) {
	if working := e.DType.Working(); working.IsFloat() == e.DType.IsFloat() {
		working.Load(dst, e.Data, first)
		return
	}
	for i, v := range simd.As[float32](e.Data)[first:][:len(dst)] {
		dst[i] = Word(int64(v))
	}
}

// SetWords sets the values from number first on.
func (e Elements) SetWords(first int, src []Word) {
	if working := e.DType.Working(); working.IsFloat() == e.DType.IsFloat() {
		working.Store(e.Data, first, src)
		return
	}
	dst := simd.As[float32](e.Data)[first:][:len(src)]
	for i, w := range src {
		dst[i] = float32(int64(w))
	}
}

// Fill sets every value.
func (e Elements) Fill(value Word) {
	if e.DType.Working() == F32 {
		simd.Fill(simd.As[float32](e.Data), float32(e.DType.Float64(value)))
		return
	}
	e.SetWords(0, []Word{value})
	for done := e.DType.Bytes(1); done < len(e.Data); done *= 2 {
		copy(e.Data[done:], e.Data[:done])
	}
}

// half returns the format of F16 or BF16.
func (t DType) half() (h simd.Half, ok bool) {
	if t == F16 {
		return simd.F16, true
	}
	return simd.BF16, t == BF16
}

// RoundFloat32s rounds each value to t, if that is a narrower float.
func (t DType) RoundFloat32s(x []float32) {
	if h, isHalf := t.half(); isHalf {
		h.Round(x)
	} else if t.IsMinifloat() {
		t.codebook().Round(x)
	}
}

// LoadFloat32s fills dst from the elements of src, from number first on, rounded to float32.
func (t DType) LoadFloat32s(dst []float32, src []byte, first int) {
	switch h, isHalf := t.half(); {
	case isHalf:
		h.Widen(dst, simd.As[uint16](src)[first:first+len(dst)])
	case t.IsMinifloat():
		t.codebook().Widen(dst, src, first)
	case t == F32:
		copy(dst, simd.As[float32](src)[first:])
	case t == I8:
		for i, v := range simd.As[int8](src)[first : first+len(dst)] {
			dst[i] = float32(v)
		}
	case t == I4:
		for i := range dst {
			dst[i] = float32(simd.Nibble(src, first+i))
		}
	case t == I32:
		for i, v := range simd.As[int32](src)[first : first+len(dst)] {
			dst[i] = float32(v)
		}
	case t == Bool:
		for i, v := range src[first : first+len(dst)] {
			dst[i] = float32(min(v, 1))
		}
	default:
		var space [64]Word
		for lo := 0; lo < len(dst); lo += len(space) {
			words := space[:min(len(space), len(dst)-lo)]
			t.Load(words, src, first+lo)
			F32.Convert(words, words, t)
			simd.ToFloat32(dst[lo:lo+len(words)], Float64sOf(words))
		}
	}
}

// StoreFloat32s rounds src to t, and writes it to dst from element number first on.
func (t DType) StoreFloat32s(dst []byte, first int, src []float32) {
	switch h, isHalf := t.half(); {
	case isHalf:
		h.Narrow(simd.As[uint16](dst)[first:first+len(src)], src)
	case t.IsMinifloat():
		t.codebook().Narrow(dst, first, src)
	case t == F32:
		copy(simd.As[float32](dst)[first:], src)
	case t == I8:
		simd.NarrowToBytes(simd.As[int8](dst)[first:first+len(src)], src)
	case t == I4 && first%2 == 0 && len(src)%2 == 0:
		var space [256]int8
		for lo := 0; lo < len(src); lo += len(space) {
			bytes, pairs := space[:min(len(space), len(src)-lo)], dst[(first+lo)/2:]
			simd.NarrowToBytes(bytes, src[lo:][:len(bytes)])
			for i := range len(bytes) / 2 {
				pairs[i] = byte(bytes[2*i]&15 | bytes[2*i+1]<<4)
			}
		}
	default:
		var space [64]float64
		for lo := 0; lo < len(src); lo += len(space) {
			wide := space[:min(len(space), len(src)-lo)]
			simd.ToFloat64(wide, src[lo:])
			t.Encode(dst, first+lo, wide)
		}
	}
}
