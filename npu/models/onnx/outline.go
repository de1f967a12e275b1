package onnx

import (
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"npulab/npu/models/internal/onnxpb"
)

// The protobuf library copies all that it decodes, which would double the memory that weights take.
// It also sets no limit on lists, and names no cause for a bad file. So it is given an outline
// of the file: one that is checked, and whose tensors have no data.

// maxEntries bounds a model's nodes, names and attributes, since two bytes of the file can take two hundred in memory.
const maxEntries = 4 << 20

type outliner struct {
	tensors []storedTensor // by onnxpb.Tensor.Index
	entries int
}

// storedTensor is a tensor's whole message and its raw data. Both are parts of the file.
type storedTensor struct{ message, raw []byte }

// outline takes a message that lies within depth graphs.
func (o *outliner) outline(message []byte, schema protoreflect.MessageDescriptor, depth int) (outline []byte) {
	if schema.Name() == "Graph" {
		if depth > maxDepth {
			refuse("branches are nested over %d deep", maxDepth)
		}
		depth++
	}
	isTensor, stored := schema.Name() == "Tensor", storedTensor{message: message}
	for len(message) > 0 {
		number, wireType, whole, payload := firstField(message, schema.Name() == "Model")
		message = message[len(whole):]
		if isTensor && number == onnxpb.RawData {
			stored.raw = payload
		}
		field := schema.Fields().ByNumber(number)
		if field == nil {
			continue
		}
		switch o.check(field, wireType); {
		case isTensor && field.IsList():
		case field.Message() != nil:
			outline = protowire.AppendBytes(protowire.AppendTag(outline, number, wireType), o.outline(payload, field.Message(), depth))
		default:
			outline = append(outline, whole...)
		}
	}
	if isTensor {
		outline = protowire.AppendVarint(protowire.AppendTag(outline, onnxpb.TensorIndex, protowire.VarintType), uint64(len(o.tensors)))
		o.tensors = append(o.tensors, stored)
	}
	return outline
}

// firstField returns a payload only for a field that has a length.
func firstField(message []byte, endsFile bool) (_ protowire.Number, _ protowire.Type, whole, payload []byte) {
	number, wireType, tagSize := protowire.ConsumeTag(message)
	_, _, size := protowire.ConsumeField(message)
	if size >= 0 {
		if wireType == protowire.BytesType {
			payload, _ = protowire.ConsumeBytes(message[tagSize:])
		}
		return number, wireType, message[:size], payload
	}
	if !errors.Is(protowire.ParseError(size), io.ErrUnexpectedEOF) {
		refuseDamaged("it is not valid protobuf")
	}
	refuseShort := refuseDamaged
	if endsFile {
		refuseShort = refuseTruncated
	}
	if claimed, _ := protowire.ConsumeVarint(message[max(tagSize, 0):]); wireType == protowire.BytesType && claimed > 0 {
		refuseShort("a field claims %d bytes, but only %d are left", claimed, len(message))
	}
	refuseShort("it ends within a field")
	return 0, 0, nil, nil
}

// wireTypes lacks the kinds that are varints, whose wire type is zero.
var wireTypes = map[protoreflect.Kind]protowire.Type{
	protoreflect.MessageKind: protowire.BytesType, protoreflect.StringKind: protowire.BytesType,
	protoreflect.FloatKind: protowire.Fixed32Type, protoreflect.Fixed32Kind: protowire.Fixed32Type, protoreflect.Fixed64Kind: protowire.Fixed64Type,
}

// check refuses a field of the wrong wire type, which the library would silently skip, and counts entries.
func (o *outliner) check(field protoreflect.FieldDescriptor, wireType protowire.Type) {
	want := wireTypes[field.Kind()]
	if isPacked := field.IsList() && wireType == protowire.BytesType; wireType != want && !isPacked {
		refuseDamaged("field %d has protobuf wire type %d, not %d", field.Number(), wireType, want)
	}
	if field.IsList() && want == protowire.BytesType {
		if o.entries++; o.entries > maxEntries {
			refuse("the model is over the limit of %d nodes, weights, names and attributes", maxEntries)
		}
	}
}

func unmarshal(message []byte, into proto.Message) {
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(message, into) != nil {
		refuseDamaged("a list ends within a number") // The outline has found all other faults.
	}
}
