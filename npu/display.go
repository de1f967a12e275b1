package npu

import (
	"fmt"
	"strconv"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/internal/table"
)

// MIMEBundle gives what a cell shows: the type and the shape, and then the
// values. A matrix is also a table.
func (t *Tensor) MIMEBundle() (map[string][]byte, error) {
	bundle := map[string][]byte{}
	if t != nil && len(t.shape) == 2 && t.Len() > 0 {
		bundle = table.Bundle(t.table())
	}
	bundle["text/plain"] = []byte(t.described())
	return bundle, nil
}

func (t *Tensor) table() table.Table {
	rows, columns := t.shownIndices(t.shape[0]), t.shownIndices(t.shape[1])
	label := func(i int) string {
		if i == gap {
			return "…"
		}
		return strconv.Itoa(i)
	}
	out := table.New(fmt.Sprintf("%v%v", t.dtype, t.shape), ">")
	for _, j := range columns {
		out.Columns = append(out.Columns, ">"+label(j))
	}
	for _, i := range rows {
		cells := []string{label(i)}
		for _, j := range columns {
			if i == gap || j == gap {
				cells = append(cells, label(gap))
			} else {
				cells = append(cells, strings.TrimSpace(t.words([]int{i*t.shape[1] + j})[0]))
			}
		}
		out.Add(cells...)
	}
	return out
}

// MIMEBundle gives a notebook the graph's nodes as a table.
func (g *Graph) MIMEBundle() (map[string][]byte, error) {
	if g == nil {
		return nil, nil
	}
	nodes := table.New("graph "+g.name, "name", "operator", "type", "from")
	for _, v := range g.nodes {
		nodes.Add(shortName(v), v.op.Name, fmt.Sprintf("%v%v", v.dtype, v.shape), strings.Join(lists.Map(v.inputs, shortName), ", "))
	}
	nodes.Shorten("nodes", "fmt.Println")
	for _, o := range g.outputs {
		nodes.Add(o.Name, "Output", fmt.Sprintf("%v%v", o.Value.dtype, o.Value.shape), shortName(o.Value))
	}
	if g.err != nil {
		nodes.Note = "error: " + g.err.Error()
	}
	return table.Bundle(nodes), nil
}

func shortName(v *Value) string { return readable.Name(v.name, 40) }
