package vectors

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/npu"
)

// Report is what [Check] found.
type Report struct {
	Passed bool `json:"passed"`
	// Trace says that the file was one. WithoutHost says that it left out the host's writes.
	Trace       bool `json:"trace"`
	WithoutHost bool `json:"without_host"`
	// Memories are those that were compared.
	Memories []string `json:"memories"`
	// Of the Writers, the instructions that write, so many were Seen. A dump does not show what was overwritten.
	Writers int `json:"writers"`
	Seen    int `json:"seen"`
	// Difference is that of the first instruction which has one, or nil.
	Difference *Difference `json:"difference"`
	// Stray describes a write that no instruction makes, if there was one.
	Stray string `json:"stray,omitempty"`
	// Short says where a dump lacks some of its memory, if it does.
	Short string `json:"short,omitempty"`
}

// Difference is the first element of an instruction's results that is not as expected.
type Difference struct {
	Instruction *Instruction `json:"instruction"`
	// Operator is the model's, and Text the line of the program, or the disassembly.
	Operator string `json:"operator"`
	Text     string `json:"text"`
	// Result is the box that has the element, at Index in it, and at Address in Memory.
	Result  Operand `json:"result"`
	Index   []int   `json:"index"`
	Memory  string  `json:"memory"`
	Address int     `json:"address"`
	// Expected and Actual are hexadecimal, with x for unknown bits. Actual is empty if the file lacks the element.
	Expected string `json:"expected"`
	Actual   string `json:"actual"`
	// Wrong is how many of the instruction's elements differ.
	Wrong int `json:"wrong"`
	// TraceLine is the line of a trace that wrote the element's first byte.
	TraceLine int `json:"trace_line,omitempty"`
	// Sources are the last instructions to write its operands, if a dump cannot show whether they were right.
	Sources []int `json:"sources,omitempty"`
}

type verdict int

const (
	same verdict = iota
	wrong
	missing
)

func judge(want *content, got *sample, nibble int) verdict {
	switch bit := uint32(1) << nibble; {
	case want.mask&bit == 0:
		return same
	case got.present&bit == 0:
		return missing
	case got.mask&bit == 0 || want.nibble(nibble) != got.nibble(nibble):
		return wrong
	}
	return same
}

// digits gives so many nibbles in hexadecimal, the highest first.
func (c *content) digits(first, count int) (text string) {
	for i := first; i < first+count; i++ {
		digit := "x"
		if c.mask>>i&1 != 0 {
			digit = strconv.FormatInt(int64(c.nibble(i)), 16)
		}
		text = digit + text
	}
	return text
}

// blame finds the first element of an instruction that has a nibble which differs. Of one that
// a later instruction has overwritten, look gives nothing that is known.
func (c *checker) blame(number int, look func(l line, nibble int) (want *content, got *sample)) {
	in := c.instruction(number)
	d := &Difference{Instruction: in, Text: in.Text}
	if i := slices.IndexFunc(c.Calls, func(call Call) bool { return call.Number == in.Call }); i >= 0 {
		d.Operator = c.Calls[i].Operator
	}
	if in.Operation != nil {
		op := c.Operations[*in.Operation]
		if d.Text = op.Text; op.Line != "" {
			d.Text += "  (" + op.Line + ")"
		}
	}
	for _, x := range in.Out {
		memory, width := c.memories[x.Memory], x.Type.Bits()/4
		x.each(c.Layouts, func(at element) {
			worst, expected, actual := same, "", ""
			for n := 0; n < width && at.nibble >= 0; n++ {
				l, i := lineOf(memory+at.copy, at.nibble+n)
				want, got := look(l, i)
				if worst = max(worst, judge(want, got, i)); d.Wrong == 0 {
					expected, actual = want.digits(i, 1)+expected, got.digits(i, 1)+actual
				}
			}
			if worst == same {
				return
			}
			if d.Wrong++; d.Wrong == 1 {
				d.Result, d.Index, d.Memory, d.Address, d.Expected = x, lists.Unravel(at.number, x.Extent[:]), c.Memories[memory+at.copy].Name, at.nibble/2, expected
				if worst != missing {
					d.Actual = actual
				}
			}
		})
	}
	if d.Wrong == 0 {
		abort.Withf("the writes of instruction %d lie outside its results; export the vectors again", number)
	}
	c.report.Difference = d
}

// valueOf gives some digits, with the number that they stand for if all are known.
func valueOf(digits string, dtype npu.DType) string {
	bits, err := strconv.ParseUint(digits, 16, 64)
	if err != nil {
		return "0x" + digits
	}
	var data [8]byte
	for i := range data {
		data[i] = byte(bits >> (8 * i))
	}
	var value [1]float64
	dtype.Decode(value[:], data[:], 0)
	number := strconv.FormatFloat(value[0], 'g', -1, 32+32*bit(dtype == npu.F64))
	if dtype == npu.I64 {
		number = strconv.FormatInt(int64(bits), 10)
	} else if dtype == npu.U64 {
		number = strconv.FormatUint(bits, 10)
	} else if !dtype.IsFloat() {
		number = strconv.FormatInt(int64(value[0]), 10)
	}
	return fmt.Sprintf("%s (0x%s)", number, digits)
}

// String gives the verdict, and where the first difference is.
func (r *Report) String() string {
	if r == nil {
		return "<no report>"
	}
	file := "dump"
	if r.Trace {
		file = "trace"
	}
	if r.Passed {
		text := fmt.Sprintf("the %s of %s matches; it shows the writes of %s of %s", file, readable.List(r.Memories),
			readable.Count(int64(r.Seen)), readable.Plural(int64(r.Writers), "instruction"))
		if r.WithoutHost {
			text += ", and leaves out the host's"
		}
		return text
	}
	d := r.Difference
	if d == nil && r.Stray == "" {
		return "the dump is short: " + r.Short
	} else if d == nil {
		return "a write is stray: " + r.Stray
	}
	in := d.Instruction
	var b strings.Builder
	fmt.Fprintf(&b, "instruction %d differs: %s on %s of core %d, in call %d (%s)\n", in.Number, in.Kind, in.Unit, in.Core, in.Call, readable.Line(d.Operator))
	if in.WordIndex != nil {
		fmt.Fprintf(&b, "  word %d of words.hex, %s\n", *in.WordIndex, in.Word)
	}
	fmt.Fprintf(&b, "  %s\n  element %v of %s, %v%v, at %#x of %s\n", readable.Line(d.Text), d.Index, readable.Line(cmp.Or(d.Result.Name, "the result")),
		d.Result.Type, npu.Shape(d.Result.Extent[:]), d.Address, d.Memory)
	actual := "nothing: the " + file + " lacks it, and may have stopped short"
	if d.Actual != "" {
		if actual = valueOf(d.Actual, d.Result.Type); d.TraceLine > 0 {
			actual += fmt.Sprintf(", on line %d of the trace", d.TraceLine)
		}
	}
	fmt.Fprintf(&b, "  expected %s\n  actual   %s\n  wrong in all: %s", valueOf(d.Expected, d.Result.Type), actual, readable.Plural(int64(d.Wrong), "element"))
	for _, source := range d.Sources {
		fmt.Fprintf(&b, "\n  it reads what instruction %d wrote, which this dump does not show; a trace would", source)
	}
	if r.Stray != "" {
		b.WriteString("\n  also, " + r.Stray)
	}
	return b.String()
}
