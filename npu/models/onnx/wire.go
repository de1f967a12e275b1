package onnx

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// refusal unwinds from deep in the file or in an importer to [Decode], which
// returns its error. Nothing else is recovered.
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func refuseDamaged(format string, args ...any) {
	refuse("the file is damaged: %s; download or export it again", fmt.Sprintf(format, args...))
}

func refuseTruncated(format string, args ...any) {
	refuse("the file is truncated: %s; download or export it again", fmt.Sprintf(format, args...))
}

// maxEntries bounds every list but a tensor's data, since an entry of two bytes
// in the file takes a hundred in memory.
const maxEntries = 1 << 20

func appendEntry[T any](list []T, entry T) []T {
	if len(list) == maxEntries {
		refuse("a list of nodes, weights, names or attributes is over the limit of %d entries", maxEntries)
	}
	return append(list, entry)
}

// field is one field of a protobuf message.
type field struct {
	number   protowire.Number
	wireType protowire.Type
	scalar   uint64
	payload  []byte
}

// fields yields the fields of a message that lies within another.
func fields(message []byte) iter.Seq[field] { return scan(message, refuseDamaged) }

// scan calls refuseShort if the message ends within a field.
func scan(message []byte, refuseShort func(format string, args ...any)) iter.Seq[field] {
	return func(yield func(field) bool) {
		for rest := message; len(rest) > 0; {
			f, n := consumeField(rest)
			if errors.Is(protowire.ParseError(n), io.ErrUnexpectedEOF) {
				if f.scalar > 0 {
					refuseShort("a field claims %d bytes, but only %d are left", f.scalar, len(rest))
				}
				refuseShort("it ends within a field")
			}
			if n < 0 {
				refuseDamaged("it is not valid protobuf")
			}
			if !yield(f) {
				return
			}
			rest = rest[n:]
		}
	}
}

// consumeField returns a field and its length, or protowire's negative error code.
func consumeField(b []byte) (f field, n int) {
	var tag int
	if f.number, f.wireType, tag = protowire.ConsumeTag(b); tag < 0 {
		return f, tag
	}
	if f.wireType == protowire.BytesType {
		f.scalar, _ = protowire.ConsumeVarint(b[tag:])
		f.payload, n = protowire.ConsumeBytes(b[tag:])
	} else {
		f.scalar, n = consumeScalar(b[tag:], f.wireType)
	}
	if n < 0 {
		return f, n
	}
	return f, tag + n
}

func consumeScalar(b []byte, wireType protowire.Type) (uint64, int) {
	switch wireType {
	case protowire.VarintType:
		return protowire.ConsumeVarint(b)
	case protowire.Fixed32Type:
		v, n := protowire.ConsumeFixed32(b)
		return uint64(v), n
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(b)
	}
	return 0, protowire.ConsumeFieldValue(0, wireType, b)
}

func (f field) expect(wireType protowire.Type) field {
	if f.wireType != wireType {
		refuseDamaged("field %d has protobuf wire type %d, not %d", f.number, f.wireType, wireType)
	}
	return f
}

func (f field) int() int      { return int(f.expect(protowire.VarintType).scalar) }
func (f field) bytes() []byte { return f.expect(protowire.BytesType).payload }
func (f field) text() string  { return string(f.bytes()) }

// scalars yields the values in one occurrence of a repeated field, packed or not.
func (f field) scalars(wireType protowire.Type) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.wireType == wireType {
			yield(f.scalar)
			return
		}
		for rest := f.bytes(); len(rest) > 0; {
			v, n := consumeScalar(rest, wireType)
			if n < 0 {
				refuseDamaged("the list in field %d ends within a number", f.number)
			}
			if !yield(v) {
				return
			}
			rest = rest[n:]
		}
	}
}

func (f field) appendInts(list []int) []int {
	for v := range f.scalars(protowire.VarintType) {
		list = appendEntry(list, int(v))
	}
	return list
}
