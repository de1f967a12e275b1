package custom

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/internal/carrier"
)

// CarrierReport has an entry for each use of a kernel in a graph.
type CarrierReport struct {
	Nodes []Carried `json:"nodes"`
}

// Carried says which stock operator a node's kernel takes the place of.
type Carried struct {
	Node   string `json:"node"`
	Kernel string `json:"kernel"`
	// Carrier is as "Abs(f32 -> f32)", or empty if none suits the node.
	Carrier string `json:"carrier"`
	// Refused gives the reason for each other carrier.
	Refused map[string]string `json:"refused"`
}

// Carriers reports the carrier of each kernel that g's outputs need, on a device, or on npu3720
// if none is given. A kernel has its carrier's layout, chunks and waits on a prebuilt unit, such as
// npu3720's SHAVE, and is written as its carrier in OpenVINO IR. See docs/npu3720.md.
func Carriers(g *npu.Graph, device ...*devices.Device) (*CarrierReport, error) {
	if len(device) > 1 {
		return nil, errors.New("give Carriers at most one device")
	}
	carriers, err := carrier.Of(cmp.Or(device...))
	if err != nil {
		return nil, err
	}
	live, err := g.Rewrite(func(*npu.Value, []*npu.Value) *npu.Value { return nil })
	if err != nil {
		return nil, err
	}
	r := &CarrierReport{Nodes: []Carried{}}
	for _, v := range live.Nodes() {
		if v.Op().Kernel == nil {
			continue
		}
		entry := Carried{Node: v.Source().Name, Kernel: v.Op().Type(), Refused: map[string]string{}}
		chosen, refused := carrier.Choose(carriers, v)
		if chosen != nil {
			entry.Carrier = carrier.Describe(chosen)
		}
		for _, refusal := range refused {
			entry.Refused[refusal.Carrier] = refusal.Reason
		}
		r.Nodes = append(r.Nodes, entry)
	}
	return r, nil
}

func (r *CarrierReport) table() table.Table {
	t := table.New("Carriers", "node", "kernel", "carrier", "verdict")
	for _, n := range r.Nodes {
		if n.Carrier != "" {
			t.Add(n.Node, n.Kernel, n.Carrier, "chosen")
		} else {
			t.Add(n.Node, n.Kernel, "none", "simulated with chunks of its own; it cannot be exported")
		}
		for _, name := range slices.Sorted(maps.Keys(n.Refused)) {
			t.Add("", "", name, "refused: "+n.Refused[name])
		}
	}
	if len(r.Nodes) == 0 {
		t.Columns, t.Note = nil, "The model has no custom kernel."
	}
	return t
}

// String gives the report as a table.
func (r *CarrierReport) String() string { return table.Text(r.table()) }

// MIMEBundle gives the table as HTML, for notebooks.
func (r *CarrierReport) MIMEBundle() (map[string][]byte, error) { return table.Bundle(r.table()), nil }
