package tflite

import (
	"bytes"
	"math"

	"npulab/npu/models/internal/reading"
)

// flexBuffer holds a custom operator's options. The Go runtime of FlatBuffers does not read this format.
// Offsets point backwards, and the width of each number comes with its type.
type flexBuffer []byte

const flexInt, flexUint, flexFloat, flexMap, flexBool = 1, 2, 3, 9, 26

// numbers returns the numbers and flags of the map at the root.
func (f flexBuffer) numbers() map[string]float64 {
	const maxEntries, maxKey = 256, 64
	rootWidth, packed := f.size(len(f)-1, 1), f.size(len(f)-2, 1)
	if packed>>2 != flexMap {
		reading.RefuseDamaged("its options are not a map")
	}
	values, width := f.follow(len(f)-2-rootWidth, rootWidth), 1<<(packed&3)
	keys, keyWidth, count := f.follow(values-3*width, width), f.size(values-2*width, width), f.size(values-width, width)
	numbers := map[string]float64{}
	for i := range min(count, maxEntries) {
		start := f.follow(keys+i*keyWidth, keyWidth)
		f.unsigned(start, 1)
		key, _, _ := bytes.Cut(f[start:min(start+maxKey, len(f))], []byte{0})
		switch raw, kind := f.unsigned(values+i*width, width), f.size(values+count*width+i, 1)>>2; {
		case kind == flexInt:
			numbers[string(key)] = float64(int64(raw<<(64-8*width)) >> (64 - 8*width))
		case kind == flexUint || kind == flexBool:
			numbers[string(key)] = float64(raw)
		case kind == flexFloat && width == 4:
			numbers[string(key)] = float64(math.Float32frombits(uint32(raw)))
		case kind == flexFloat && width == 8:
			numbers[string(key)] = math.Float64frombits(raw)
		}
	}
	return numbers
}

func (f flexBuffer) unsigned(at, width int) (v uint64) {
	if at < 0 || width < 1 || width > 8 || at+width > len(f) {
		reading.RefuseDamaged("its options refer to bytes %d to %d, but have only %d", at, at+width, len(f))
	}
	for i, b := range f[at : at+width] {
		v |= uint64(b) << (8 * i)
	}
	return v
}

func (f flexBuffer) size(at, width int) int   { return int(min(f.unsigned(at, width), math.MaxInt32)) }
func (f flexBuffer) follow(at, width int) int { return at - f.size(at, width) }
