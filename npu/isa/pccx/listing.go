package pccx

import (
	"fmt"
	"strconv"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/npu"
	"npulab/npu/layout"
)

const (
	listingVersion = 1
	// maxSteps bounds a listing, which has no loops.
	maxSteps = 4 << 20
)

// Listing is instruction words with their side table, in the order in which the host issues them.
type Listing struct {
	file  string
	steps []step
}

// step is a line of a listing. It is an instruction unless one of the pointers is set.
type step struct {
	word    uint64
	array   *array
	dma     *dma
	weights *weights
	host    *hostCall
	line    int // in the listing's file, if it has one
	comment string
}

// array names a view of DDR for the descriptors that follow.
type array struct {
	name   string
	dtype  npu.DType
	layout layout.Layout
	addr   int // in bytes, or anywhere
}

const anywhere = -1

// part is a box in an array, all of it if box is nil, or a lone BF16 number if there is no name.
type part struct {
	name   string
	box    []span
	number float64
}

type span struct{ lo, hi int }

// dma describes the host's side of a MEMCPY. In the L2 its parts follow each
// other, and with a pitch their rows start that many elements apart.
type dma struct {
	parts []part
	pitch int
}

// weights describes the stream of a product.
type weights struct {
	values part
	scales *part
}

// hostCall is a call of the program that the host runs, once all engines are idle.
type hostCall struct{ index int }

func (s *step) isInstruction() bool {
	return s.array == nil && s.dma == nil && s.weights == nil && s.host == nil
}

// Words returns the instructions as the host writes them.
func (l *Listing) Words() []uint64 {
	var words []uint64
	for i := range l.steps {
		if s := &l.steps[i]; s.isInstruction() {
			words = append(words, s.word)
		}
	}
	return words
}

// String disassembles the listing. [Assemble] reads the text back.
func (l *Listing) String() string {
	if l == nil {
		return "<no listing>"
	}
	var b strings.Builder
	fmt.Fprintf(&b, ".version %d\n", listingVersion)
	for i := range l.steps {
		b.WriteString(l.steps[i].String() + "\n")
	}
	return b.String()
}

// MIMEBundle shows the start of the listing in a notebook.
func (l *Listing) MIMEBundle() (map[string][]byte, error) {
	const most = 200
	if l == nil || len(l.steps) <= most {
		return map[string][]byte{"text/plain": []byte(l.String())}, nil
	}
	start := Listing{steps: l.steps[:most]}
	return map[string][]byte{"text/plain": fmt.Appendf(nil, "%s; %s more lines; fmt.Println shows all\n", &start, readable.Count(int64(len(l.steps)-most)))}, nil
}

func (s *step) String() string {
	var text string
	switch {
	case s.array != nil:
		text = s.array.String()
	case s.dma != nil:
		text = s.dma.String()
	case s.weights != nil:
		if text = ".weights " + s.weights.values.String(); s.weights.scales != nil {
			text += " " + s.weights.scales.String()
		}
	case s.host != nil:
		text = fmt.Sprint(".host ", s.host.index)
	default:
		text, _ = Decode(s.word) // a listing holds only valid words
		return fmt.Sprintf("%-56s ; 0x%016X", text, s.word)
	}
	if s.comment != "" {
		text += " ; " + readable.Line(s.comment)
	}
	return text
}

func (a *array) String() string {
	shape := a.layout.String()
	if dense := layout.Dense(a.layout.Shape()...); dense.String() == shape && len(dense.Axes) > 0 {
		shape = strings.ReplaceAll(strings.Trim(fmt.Sprint(dense.Shape()), "[]"), " ", "x")
	}
	text := fmt.Sprintf(".array %s %v %s", a.name, a.dtype, shape)
	if a.addr != anywhere {
		text += fmt.Sprintf(" at %#x", a.addr)
	}
	return text
}

func (d *dma) String() string {
	text := ".dma"
	for _, p := range d.parts {
		text += " " + p.String()
	}
	if d.pitch > 0 {
		text += fmt.Sprint(" pitch=", d.pitch)
	}
	return text
}

func (p part) String() string {
	if p.name == "" {
		return "=" + strconv.FormatFloat(p.number, 'g', -1, 64)
	}
	if p.box == nil {
		return p.name
	}
	spans := lists.Map(p.box, func(s span) string { return fmt.Sprintf("%d:%d", s.lo, s.hi) })
	return p.name + "[" + strings.Join(spans, ",") + "]"
}

// fault says where in the listing an error arose.
func (l *Listing) fault(i int, err error) error {
	s := &l.steps[i]
	text, _, _ := strings.Cut(s.String(), " ;")
	if s.line == 0 {
		return fmt.Errorf("line %d of the listing, `%s`: %w", i+2, strings.TrimSpace(text), err)
	}
	return fmt.Errorf("%s:%d: `%s`: %w", l.file, s.line, strings.TrimSpace(text), err)
}
