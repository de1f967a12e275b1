package tflite

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	flatbuffers "github.com/google/flatbuffers/go"

	"npulab/npu/models/internal/reading"
)

// table is one of a FlatBuffer, whose fields go by their places in the schema. The zero value has
// none. The runtime trusts its input, so each offset is checked here before the runtime follows it.
type table struct {
	flat flatbuffers.Table
	what string // for messages
}

const offsetBytes = flatbuffers.SizeUOffsetT

// root returns the table that the file begins with. Only weights may lie beyond 2 GiB.
func root(data []byte) table {
	size := min(len(data), math.MaxInt32)
	return table{flatbuffers.Table{Bytes: data[:size:size]}, "the header"}.follow(0, "the model")
}

func (t table) inside(start, size int) flatbuffers.UOffsetT {
	if start < 0 || start+size > len(t.flat.Bytes) {
		reading.RefuseDamaged("%s refers to bytes %d to %d, but there are only %d, so it may be cut short", t.what, start, start+size, len(t.flat.Bytes))
	}
	return flatbuffers.UOffsetT(start)
}

func (t table) target(offset int) int {
	return offset + int(t.flat.GetUOffsetT(t.inside(offset, offsetBytes)))
}

func (t table) follow(offset int, what string) table {
	t.what = what
	t.flat.Pos = t.inside(t.target(offset), offsetBytes)
	vtable := int(t.flat.Pos) - int(t.flat.GetSOffsetT(t.flat.Pos))
	size := int(t.flat.GetVOffsetT(t.inside(vtable, flatbuffers.SizeVOffsetT)))
	if t.inside(vtable, size); size < 4 || size%2 != 0 {
		reading.RefuseDamaged("%s has a list of fields that is %d bytes long", what, size)
	}
	return t
}

// field returns where a field of the given size lies, or 0 if it is left out.
func (t table) field(place, size int) flatbuffers.UOffsetT {
	if t.flat.Bytes == nil {
		return 0
	}
	offset := t.flat.Offset(flatbuffers.VOffsetT((flatbuffers.VtableMetadataFields + place) * flatbuffers.SizeVOffsetT))
	if offset == 0 {
		return 0
	}
	return t.inside(int(t.flat.Pos)+int(offset), size)
}

func scalarOr[T any](t table, place, size int, get func([]byte) T, fallback T) T {
	if at := t.field(place, size); at != 0 {
		return get(t.flat.Bytes[at:])
	}
	return fallback
}

func (t table) has(place int) bool  { return t.field(place, 1) != 0 }
func (t table) flag(place int) bool { return t.enum(place) != 0 }
func (t table) enum(place int) int  { return int(scalarOr(t, place, 1, flatbuffers.GetByte, 0)) }
func (t table) int(place int) int   { return t.intOr(place, 0) }

func (t table) intOr(place int, fallback int32) int {
	return int(scalarOr(t, place, 4, flatbuffers.GetInt32, fallback))
}

func (t table) uint64(place int) uint64 { return scalarOr(t, place, 8, flatbuffers.GetUint64, 0) }

func (t table) float(place int) float64 {
	return float64(scalarOr(t, place, 4, flatbuffers.GetFloat32, 0))
}

func (t table) child(place int, what string) table {
	if at := t.field(place, offsetBytes); at != 0 {
		return t.follow(int(at), cmp.Or(what, t.what))
	}
	return table{}
}

// vector returns the start and the length of a list whose elements have the given size.
func (t table) vector(place, size int) (start, count int) {
	at := t.field(place, offsetBytes)
	if at == 0 {
		return 0, 0
	}
	head := t.target(int(at))
	count = int(t.flat.GetUint32(t.inside(head, offsetBytes)))
	return int(t.inside(head+offsetBytes, count*size)), count
}

func (t table) bytes(place int) []byte {
	start, count := t.vector(place, 1)
	return t.flat.Bytes[start : start+count : start+count]
}

// count returns the length of a list of tables.
func (t table) count(place int) int {
	_, count := t.vector(place, offsetBytes)
	return count
}

// element returns one of a list of tables. kind names them.
func (t table) element(place, i int, kind string) table {
	start, count := t.vector(place, offsetBytes)
	if i < 0 || i >= count {
		reading.RefuseDamaged("it refers to %s %d, but has only %d", kind, i, count)
	}
	return t.follow(start+i*offsetBytes, kind+" "+strconv.Itoa(i))
}

// list decodes a list of numbers. It is paid for, since any number of tables may share its bytes.
func list[T, U any](budget *reading.Budget, t table, place, size int, get func([]byte) T, widen func(T) U) []U {
	start, count := t.vector(place, size)
	budget.Spend(8 * count)
	return reading.Tabulate(count, func(i int) U { return widen(get(t.flat.Bytes[start+i*size:])) })
}

func (b *builder) ints(t table, place int) []int {
	return list(b.budget, t, place, 4, flatbuffers.GetInt32, func(v int32) int { return int(v) })
}

func (b *builder) longs(t table, place int) []int {
	return list(b.budget, t, place, 8, flatbuffers.GetInt64, func(v int64) int { return int(v) })
}

func (b *builder) floats(t table, place int) []float64 {
	return list(b.budget, t, place, 4, flatbuffers.GetFloat32, func(v float32) float64 { return float64(v) })
}

func (b *builder) text(t table, place int) string {
	b.budget.Spend(len(t.bytes(place)))
	return strings.ToValidUTF8(string(t.bytes(place)), "?")
}
