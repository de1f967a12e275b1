package vectors

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// The numbers of kinds and of types are their places here. Testbenches keep them, so add only at the end.
var (
	kinds = strings.Fields("end call wait set copy matmul map reduce apply rows gemv gemm memcpy memset cvo transpose")
	types = strings.Fields("none i4 i8 u8 i16 u16 i32 u32 i64 u64 bool f16 bf16 f32 f64 e4m3 e5m2 e2m1 e8m0")
)

// The words of an instruction in instructions.hex: a head, each result and operand, and a tail.
var (
	headFields    = strings.Fields("length number kind unit core host adds argument results operands first_write writes")
	operandFields = strings.Fields("memory type address start extent0 extent1 extent2 stride0 stride1 stride2 layout origin0 origin1 origin2 ring copies split")
	stepFields    = strings.Fields("operator type value axis arg0 arg1 arg2")
)

// none stands for a field that does not apply.
const none = -1

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// appendWords writes 64-bit words on a line, with no leading zeros.
func appendWords(text []byte, words []int) []byte {
	for _, word := range words {
		text = append(strconv.AppendUint(text, uint64(word), 16), ' ')
	}
	text[len(text)-1] = '\n'
	return text
}

// bitsOf returns the first element of some data.
func bitsOf(data []byte, dtype npu.DType) int {
	var word [8]byte
	copy(word[:], data[:dtype.Bytes(1)])
	return int(binary.LittleEndian.Uint64(word[:]))
}

func typeNumber(dtype npu.DType) int { return slices.Index(types, dtype.String()) }

// encode appends an instruction's words. It has the argument and the tail that its kind takes.
func (e *exporter) encode(words []int, in *Instruction, argument int, tail []int) []int {
	words = append(words, 0, in.Number, slices.Index(kinds, in.Kind), slices.Index(e.Units, in.Unit), in.Core, bit(in.Host), bit(in.Adds),
		argument, len(in.Out), len(in.In), in.FirstWrite, in.Writes)
	for _, operands := range [][]Operand{in.Out, in.In} {
		for i := range operands {
			x, memory, view := &operands[i], none, none
			if x.Memory != "" {
				memory = e.memories[x.Memory]
			}
			if x.Layout != nil {
				view = e.layoutStarts[*x.Layout]
			}
			words = append(words, memory, typeNumber(x.Type), x.Address, x.Start, x.Extent[0], x.Extent[1], x.Extent[2],
				x.Strides[0], x.Strides[1], x.Strides[2], view, x.Origin[0], x.Origin[1], x.Origin[2], x.Ring, max(x.Copies, 1), bit(x.Split))
		}
	}
	words = append(words, tail...)
	words[0] = len(words)
	return words
}

// operator returns the number of an operator, and gives it one if it is new.
func (e *exporter) operator(name string) int {
	if name == "" {
		return none
	}
	if !slices.Contains(e.Operators, name) {
		e.Operators = append(e.Operators, name)
	}
	return slices.Index(e.Operators, name)
}

// encodeSteps gives the tail of a Map. A Lookup's value is the place of its table in layouts.hex.
func (e *exporter) encodeSteps(op *tile.Op, positions []int) (tail []int) {
	for i := range op.Steps {
		s, value, axis := &op.Steps[i], 0, none
		switch {
		case s.Position != nil:
			value, axis, positions = positions[0], tile.MaxRank-len(op.Out.Extent)+s.Position.Axis, positions[1:]
		case s.Table != nil:
			if _, ok := e.tableStarts[s]; !ok {
				e.tableStarts[s] = e.addEntry(append([]int{len(s.Table)}, s.Table...))
			}
			value = e.tableStarts[s]
		case s.Op == "":
			value = encodeNumber(s.DType, s.Value)
		}
		args := [3]int{none, none, none}
		copy(args[:], s.Args)
		tail = append(append(tail, e.operator(s.Op), typeNumber(s.DType), value, axis), args[:]...)
	}
	return tail
}

func encodeNumber(dtype npu.DType, value layout.Number) int {
	data := make([]byte, 8)
	dtype.Encode(data, 0, []float64{float64(value)})
	return bitsOf(data, dtype)
}

// encodeLayout gives the entry of layouts.hex for a layout of some type.
func encodeLayout(l *layout.Layout, dtype npu.DType) []int {
	words := []int{len(l.Axes[0].Digits), len(l.Axes[1].Digits), len(l.Axes[2].Digits), len(l.Guards), encodeNumber(dtype, l.Fill)}
	for _, g := range l.Guards {
		words = append(words, g.Start, g.Limit)
	}
	for _, axis := range l.Axes {
		for _, d := range slices.Backward(axis.Digits) {
			words = append(append(words, d.Size, d.Stride), d.Steps[:len(l.Guards)]...)
		}
	}
	return words
}

// addEntry adds a line to layouts.hex, and returns the place of its first word.
func (e *exporter) addEntry(words []int) int {
	e.layoutsHex.put(appendWords(nil, words))
	e.layoutWords += len(words)
	return e.layoutWords - len(words)
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9_]`)

// plainNames makes names fit for Verilog and for files, and keeps them apart whatever their case.
func plainNames(names []string) (plain []string) {
	taken := map[string]bool{}
	for _, name := range names {
		name = cmp.Or(notInNames.ReplaceAllString(name, "_"), "_")
		for taken[strings.ToUpper(name)] {
			name += "_"
		}
		plain, taken[strings.ToUpper(name)] = append(plain, name), true
	}
	return plain
}

// header gives vectors.vh, which names the numbers and the sizes that a testbench needs as it is compiled.
func (e *exporter) header() []byte {
	text := fmt.Appendf(nil, "// %s, format version %d. Include this inside a module.\n", formatName, formatVersion)
	define := func(name string, value int) {
		text = fmt.Appendf(text, "localparam longint %s = 64'sd%d;\n", strings.ToUpper(name), value)
	}
	number := func(prefix string, names []string) {
		for i, name := range plainNames(names) {
			define(prefix+name, i)
		}
		text = append(text, '\n')
	}
	define("word_bytes", e.WordBytes)
	define("instructions", e.Instructions)
	define("instruction_words", e.streamWords)
	define("layout_words", e.layoutWords)
	define("writes", e.Writes)
	define("words", e.words)
	define("calls", len(e.Calls))
	define("tokens", e.mostTokens)
	define("length_of_head", len(headFields))
	define("length_of_operand", len(operandFields))
	define("length_of_step", len(stepFields))
	for id, name := range e.plainMemories {
		define("bytes_"+name, e.Memories[id].UsedBytes)
	}
	number("memory_", e.plainMemories)
	number("unit_", e.Units)
	number("kind_", kinds)
	number("type_", types)
	number("operator_", e.Operators)
	number("head_", headFields)
	number("operand_", operandFields)
	number("step_", stepFields)
	return text[:len(text)-1]
}
