package npu

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/lists"
)

// NumPy's default print options.
const (
	lineWidth    = 75
	printInFull  = 1000 // elements; a larger tensor shows the ends of its axes
	edgeElements = 3
)

// String gives the values as NumPy's print does.
func (t *Tensor) String() string {
	switch {
	case t == nil || !t.dtype.valid():
		return "<no tensor>"
	case t.Len() == 0:
		return "[]"
	case len(t.shape) == 0 && t.dtype.IsFloat():
		return formatScalar(t.dtype, t.Float64s()[0])
	case len(t.shape) == 0:
		return strings.TrimSpace(t.words([]int{0})[0])
	}
	shown := []int{0}
	for _, size := range t.shape {
		outer := shown
		shown = nil
		for _, first := range outer {
			for _, i := range t.shownIndices(size) {
				if i != gap {
					shown = append(shown, first*size+i)
				}
			}
		}
	}
	p := printer{tensor: t, words: t.words(shown)}
	p.axis(0)
	return p.String()
}

func (t *Tensor) described() string {
	switch {
	case t == nil || !t.dtype.valid():
		return t.String()
	case len(t.shape) == 0:
		return fmt.Sprintf("%v(%v)", t.dtype, t)
	}
	return fmt.Sprintf("%v%v\n%v", t.dtype, t.shape, t)
}

// String gives each tensor's name, type, shape and values.
func (f Feed) String() string {
	if len(f) == 0 {
		return "<no tensors>"
	}
	line := func(name string) string { return fmt.Sprintf("%q: %s", name, f[name].described()) }
	return strings.Join(lists.Map(slices.Sorted(maps.Keys(f)), line), "\n")
}

// gap stands for the indices that are left out.
const gap = -1

func (t *Tensor) shownIndices(size int) (indices []int) {
	for i := 0; i < size; i++ {
		if i == edgeElements && size > 2*edgeElements && t.Len() > printInFull {
			indices, i = append(indices, gap), size-edgeElements
		}
		indices = append(indices, i)
	}
	return indices
}

// words formats the elements at the flat indices, all to one width.
func (t *Tensor) words(indices []int) []string {
	words, values := make([]string, len(indices)), make([]float64, len(indices))
	for i, index := range indices {
		t.dtype.Decode(values[i:i+1], t.data, index)
		switch {
		case t.dtype == Bool && values[i] != 0:
			words[i] = " True"
		case t.dtype == Bool:
			words[i] = "False"
		case t.dtype == U64:
			words[i] = fmt.Sprint(loadBits(t.data, index, 64))
		case t.dtype == I64:
			words[i] = fmt.Sprint(int64(loadBits(t.data, index, 64)))
		case !t.dtype.IsFloat():
			words[i] = fmt.Sprint(int64(values[i]))
		}
	}
	if t.dtype.IsFloat() {
		words = formatFloats(t.dtype, values)
	}
	width := slices.Max(lists.Map(words, func(word string) int { return len(word) }))
	return lists.Map(words, func(word string) string { return fmt.Sprintf("%*s", width, word) })
}

type printer struct {
	strings.Builder
	tensor *Tensor
	words  []string // that are still to be written
}

func (p *printer) axis(a int) {
	indent, inner := strings.Repeat(" ", a+1), len(p.tensor.shape)-a-1
	indices := p.tensor.shownIndices(p.tensor.shape[a])
	p.WriteByte('[')
	if inner == 0 {
		p.row(indices, indent)
	}
	for n := 0; n < len(indices) && inner > 0; n++ {
		if n > 0 {
			p.WriteString(strings.Repeat("\n", inner) + indent)
		}
		if indices[n] == gap {
			p.WriteString("...")
		} else {
			p.axis(a + 1)
		}
	}
	p.WriteByte(']')
}

// row wraps the last axis, and leaves room on each line for every closing bracket.
func (p *printer) row(indices []int, indent string) {
	line := ""
	for _, i := range indices {
		word := "..."
		if i != gap {
			word, p.words = p.words[0], p.words[1:]
		}
		switch {
		case line == "":
			line = word
		case 2*len(indent)+len(line)+1+len(word) > lineWidth:
			p.WriteString(strings.TrimRight(line, " ") + "\n" + indent)
			line = word
		default:
			line += " " + word
		}
	}
	p.WriteString(line)
}
