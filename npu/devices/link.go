package devices

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
)

// LinkUnit names the unit that moves data to other chips. A device has it if its Chips are more than one.
const LinkUnit = "links"

// Link is one level of the network between chips. The first level joins chips, and each later one joins groups of the level before,
// by linking the chips that have the same place in each.
type Link struct {
	Name     string   `yaml:"name"`
	Topology Topology `yaml:"topology"`
	// Count is the most chips or groups that the level joins, along each of its Dimensions. There is one dimension by default.
	Count      int `yaml:"count"`
	Dimensions int `yaml:"dimensions,omitempty"`
	// Rate is that of one link in one direction, and Latency that of one hop.
	Rate      Rate    `yaml:"rate"`
	Latency   int     `yaml:"latency,omitempty"`
	PJPerByte float64 `yaml:"pj_per_byte,omitempty"`
}

// Topology says which chips of a level are wired to each other.
type Topology string

// The topologies. In two or three dimensions, lines make a mesh and rings a torus.
const (
	FullMesh Topology = "full"   // each to every other
	Switched Topology = "switch" // each by one link to a switch that never blocks
	Line     Topology = "line"   // each to its neighbours
	Ring     Topology = "ring"   // a line that closes if all Count of its chips are in use
)

// UnmarshalText accepts any letter case.
func (t *Topology) UnmarshalText(text []byte) error {
	*t = Topology(strings.ToLower(string(text)))
	return nil
}

// MostChips returns how many chips the device's links can join.
func (d *Device) MostChips() int {
	most := 1
	for _, l := range d.Links {
		for range cmp.Or(l.Dimensions, 1) {
			most = min(most*l.Count, npu.MaxChips)
		}
	}
	return most
}

func (v *validator) links() {
	const mostLevels, mostDimensions = 4, 3
	d, topologies := v.device, []string{string(FullMesh), string(Switched), string(Line), string(Ring)}
	v.require(len(d.Links) <= mostLevels, "links", "has %d levels, and the limit is %d", len(d.Links), mostLevels)
	for i, l := range d.Links {
		path := "links." + strconv.Itoa(i)
		v.since(6, "links")
		v.require(l.Name != "", path+".name", "is missing")
		v.require(slices.Contains(topologies, string(l.Topology)), path+".topology", "%q is unknown%s", l.Topology, spell.HintOrList(string(l.Topology), topologies))
		v.require(l.Count >= 2 && l.Count <= npu.MaxChips, path+".count", "must be from 2 to %d", npu.MaxChips)
		v.require(l.Dimensions >= 0 && l.Dimensions <= mostDimensions, path+".dimensions", "must be from 1 to %d", mostDimensions)
		v.rate(l.Rate, path+".rate")
	}
	if d.Chips <= 1 || v.err != nil {
		return
	}
	_, taken := v.units[LinkUnit]
	v.require(len(d.Links) > 0, "links", "is missing, so the device cannot be one of %d chips; state its links, as docs/chips.md shows", d.Chips)
	v.require(d.Chips <= d.MostChips(), "chips", "is %d, but the links join at most %d; add a level to `links`, or raise a `count`", d.Chips, d.MostChips())
	v.require(!taken, "units", "has one named %q, which is the name of the unit between chips; rename it", LinkUnit)
}
