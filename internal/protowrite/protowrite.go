// Package protowrite builds protobuf messages field by field, with no schema.
package protowrite

import "google.golang.org/protobuf/encoding/protowire"

// Message is an encoded message. Its methods append a field, once for each value.
type Message []byte

// Ints appends integers.
func (m Message) Ints(field protowire.Number, values ...int) Message {
	for _, v := range values {
		m = protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
	}
	return m
}

// Bytes appends bytes, or a nested message.
func (m Message) Bytes(field protowire.Number, value []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// Text appends strings.
func (m Message) Text(field protowire.Number, values ...string) Message {
	for _, v := range values {
		m = m.Bytes(field, []byte(v))
	}
	return m
}
