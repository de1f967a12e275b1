package devices

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/spell"
	"npulab/internal/strictyaml"
	"npulab/npu"
)

// Limits that keep cycle counts from overflowing.
const (
	maxCopies = 1 << 16
	maxFigure = 1e9
	minFigure = 1e-4
)

var at, join = strictyaml.At, strictyaml.Join

// Validate reports the first field that is missing, out of range or refers to nothing.
func (d *Device) Validate() error {
	if d == nil {
		return errors.New("the device is nil")
	}
	if err := d.validate(); err != nil {
		return fmt.Errorf("device %q: %w", d.Name, err)
	}
	return nil
}

// validator keeps the first fault; later checks are then without effect.
type validator struct {
	device *Device
	// The paths of the groups that declare each name.
	memories, units, groups map[string]string
	routes                  []ownedRoute
	hosts                   int
	err                     error
}

func (d *Device) validate() error {
	v := &validator{device: d, memories: map[string]string{}, units: map[string]string{}, groups: map[string]string{}}
	v.require(d.FormatVersion >= 1 && d.FormatVersion <= formatVersion, "format_version", "is missing or wrong; write `format_version: %d`", formatVersion)
	v.require(d.Name != "", "name", "is missing")
	v.positive(d.ClockMHz, "clock_mhz")
	v.require(d.StockType == 0 || d.StockType.IsFloat() && d.StockType.Bits() == 16, "stock_type", "must be f16 or bf16")
	top := d.top()
	v.declare(top, "", 1)
	v.memory(d.GlobalMemory, "global_memory", "")
	v.require(v.memories[d.GlobalMemory] == "", "global_memory", "must be declared outside all groups")
	if d.WeightMemory != "" {
		v.since(4, "weight_memory")
		v.memory(d.WeightMemory, "weight_memory", "")
		v.require(v.memories[d.WeightMemory] == "" && d.WeightMemory != d.GlobalMemory, "weight_memory", "must be declared outside all groups, and not be the global memory")
	}
	if v.err != nil {
		return v.err
	}
	eachUnit(top, "", v.unit)
	v.require(v.hosts == 1, "units", "exactly one unit must have a `host` entry, for the operators that the others lack; there are %d", v.hosts)
	eachUnit(top, "", v.reachable)
	v.attached(top)
	v.chip()
	v.process()
	v.links()
	eachFigure("", reflect.ValueOf(d), v.inRange)
	v.validation(d.Validation)
	return v.err
}

func sorted[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }

func eachUnit(g *Group, path string, visit func(u *Unit, path, group string)) {
	for _, name := range sorted(g.Units) {
		visit(g.Units[name], join(path, "units."+name), path)
	}
	for _, name := range sorted(g.Groups) {
		eachUnit(g.Groups[name], join(path, "groups."+name), visit)
	}
}

func (v *validator) fail(path, format string, args ...any) {
	if v.err == nil {
		v.err = at(path, format, args...)
	}
}

func (v *validator) require(ok bool, path, format string, args ...any) bool {
	if !ok {
		v.fail(path, format, args...)
	}
	return ok
}

// since refuses a key that the file's version of the format lacks.
func (v *validator) since(version int, path string) {
	v.require(v.device.FormatVersion >= version, path, "needs `format_version: %d`", version)
}

func (v *validator) positive(x float64, path string) {
	v.require(x != 0, path, "is missing or zero")
	v.require(x >= minFigure && x <= maxFigure, path, "must be between %g and %g, not %g", minFigure, maxFigure, x)
}

// inRange is the rule for every number and rate that is set, so a new field needs no check of its own.
func (v *validator) inRange(path string, figure reflect.Value) {
	const message = "must be between 0 and %g, not %g"
	switch x := figure.Interface().(type) {
	case int:
		v.require(x >= 0 && x <= maxFigure, path, message, maxFigure, float64(x))
	case float64:
		v.require(x >= 0 && x <= maxFigure, path, message, maxFigure, x)
	case Rate:
		if x.Bytes != 0 {
			v.rate(x, path)
		}
	}
}

func (v *validator) rate(r Rate, path string) {
	perCycle := r.PerCycle(v.device.ClockMHz)
	v.require(r.Bytes != 0, path, "is missing or zero")
	v.require(perCycle >= minFigure && perCycle <= maxFigure, path, "must come to between %g and %g bytes a cycle, not %g", minFigure, maxFigure, perCycle)
}

// claim records a name, and reports whether its entry can be looked into.
func (v *validator) claim(names map[string]string, name, path, group string, present bool) bool {
	_, taken := names[name]
	names[name] = group
	return v.require(name != "" && !strings.ContainsAny(name, ". \t\n"), path, "a name must not be empty, or hold a dot or a space") &&
		v.require(!taken, path, "another group already uses this name") && v.require(present, path, "is empty")
}

func (v *validator) declare(g *Group, group string, copies int) {
	for _, name := range sorted(g.Memories) {
		m, path := g.Memories[name], join(group, "memories."+name)
		if !v.claim(v.memories, name, path, group, m != nil) {
			return
		}
		v.require(m.Size > 0, path+".size", "is missing or zero")
		v.require(m.Burst >= 0 && m.Burst <= 1<<16, path+".burst", "must be at most 64KiB")
		v.require(m.Align >= 0 && m.Align <= 1<<20 && m.Align&(m.Align-1) == 0, path+".align", "must be a power of two, at most 1MiB")
		v.cache(m.Cache, path+".cache", name == v.device.GlobalMemory)
		v.fractal(m.Fractal, path+".fractal", name == v.device.GlobalMemory || name == v.device.WeightMemory)
		if m.WriteLatency != nil {
			v.since(4, path+".write_latency")
		}
		if m.Lifetime != "" && (!m.IsFIFO() || v.device.FormatVersion >= 4) { // Earlier versions have `fifo: true`.
			v.since(4, path+".lifetime")
			v.require(slices.Contains([]Lifetime{OneInstruction, OneCall, OneRun}, m.Lifetime), path+".lifetime", "must be instruction, call or run, not %q; leave it out for a memory that keeps weights between runs", m.Lifetime)
			v.require(name != v.device.GlobalMemory && name != v.device.WeightMemory, path+".lifetime", "is for on-chip memories")
		}
		if m.Multicast.Bytes != 0 {
			v.since(4, path+".multicast")
			v.require(strings.Count(group, ".") == 1, path+".multicast", "is for a memory of an outermost group")
		}
	}
	for _, name := range sorted(g.Units) {
		v.claim(v.units, name, join(group, "units."+name), group, g.Units[name] != nil)
	}
	for _, name := range sorted(g.Groups) {
		sub, path := g.Groups[name], join(group, "groups."+name)
		if v.claim(v.groups, name, path, group, sub != nil) &&
			v.require(sub.Count > 0 && sub.Count <= maxCopies/copies, path+".count", "must be from 1 to %d", maxCopies/copies) {
			v.declare(sub, path, copies*sub.Count)
		}
	}
}

// memory checks that a unit of the given group can name a memory.
func (v *validator) memory(name, path, group string) {
	home, ok := v.memories[name]
	v.require(name != "", path, "is missing")
	if !ok {
		v.fail(path, "there is no memory %q%s", name, spell.HintOrList(name, sorted(v.memories)))
	}
	v.require(related(home, group), path, "memory %q is private to another group", name)
}

func (v *validator) unit(u *Unit, path, group string) {
	accelerates := len(u.Copy) > 0 || u.Matrix != nil || u.Vector != nil
	v.require(accelerates != (u.Host != nil), path, "needs either `host`, or any of `copy`, `matrix` and `vector`")
	for i, route := range u.Copy {
		path := path + ".copy." + strconv.Itoa(i)
		v.memory(route.From, path+".from", group)
		v.memory(route.To, path+".to", group)
		v.rate(route.Rate, path+".rate")
		if route.Requests != 0 {
			v.since(4, path+".requests")
			bursts := func(name string) bool { return v.device.Memories[name] != nil && v.device.Memories[name].Burst > 0 }
			v.require(bursts(route.From) || bursts(route.To), path+".requests", "counts bursts, so give %q or %q a `burst`", route.From, route.To)
		}
		if route.IndexCycles != 0 {
			v.since(5, path+".index_cycles")
		}
		if len(route.Atomic) > 0 {
			v.since(5, path+".atomic")
		}
		v.routes = append(v.routes, ownedRoute{route, group})
	}
	if u.Matrix != nil {
		v.matrix(u.Matrix, path+".matrix", group)
	}
	if u.Vector != nil {
		v.vector(u.Vector, path+".vector", group)
	}
	if u.Host != nil {
		v.hosts++
		v.require(group == "", path, "the host must be declared outside all groups")
		v.rate(u.Host.Rate, path+".host.rate")
		v.positive(u.Host.MACsPerCycle, path+".host.macs_per_cycle")
		v.positive(u.Host.OpsPerCycle, path+".host.ops_per_cycle")
		v.costs(u.Host.Cycles, path+".host.cycles")
		for _, class := range classes {
			v.positive(u.Host.Cycles[class], path+".host.cycles."+class)
		}
	}
}

// local checks a memory that a unit computes on.
func (v *validator) local(name, path, group string) {
	v.memory(name, path, group)
	v.require(name != v.device.GlobalMemory && name != v.device.WeightMemory, path, "only the host computes on global memory; add an on-chip memory, and a unit that copies to it")
}

func (v *validator) matrix(m *Matrix, path, group string) {
	v.require(m.Rows > 0 && m.Rows <= 1<<16, path+".rows", "must be from 1 to 65536")
	v.require(m.Cols > 0 && m.Cols <= 1<<16, path+".cols", "must be from 1 to 65536")
	v.require(slices.Contains([]Dataflow{WeightStationary, InputStationary, OutputStationary}, m.Dataflow),
		path+".dataflow", "must be ws, is or os, not %q", m.Dataflow)
	v.sums(m, path)
	v.schedule(m, path)
	v.local(m.A, path+".a", group)
	v.local(m.B, path+".b", group)
	v.local(cmp.Or(m.AScales, m.A), path+".a_scales", group)
	v.local(cmp.Or(m.BScales, m.B), path+".b_scales", group)
	v.local(m.Acc, path+".acc", group)
	v.require(len(m.Types) > 0, path+".types", "must list pairs, as in [{a: i8, b: i8}]")
	for i, t := range m.Types {
		path := path + ".types." + strconv.Itoa(i)
		v.require(npu.DotType(t.A, t.B) != 0, path, "must be a float type by itself or by a signed type of 8 bits or fewer, or i4, i8 or i16 by i8 or i4")
		v.require(t.Result == 0 || slices.Contains(npu.Floats(), t.Result), path+".result", "must be f32, f16 or bf16")
		v.packing(t.RowPacking, m.Rows, path+".row_packing")
		v.packing(t.ColPacking, m.Cols, path+".col_packing")
	}
}

func (v *validator) packing(factor float64, cells int, path string) {
	scaled := factor * float64(cells)
	v.require(factor >= 0 && factor <= 64 && scaled == float64(int(scaled)), path, "must be at most 64, and scale %d cells to a whole number", cells)
}

var classes = []string{string(npu.Simple), string(npu.Division), string(npu.Transcendental)}

func costKeys() []string {
	keys := append(slices.Clone(classes), MultiplyAdd, ByScalar)
	for _, op := range npu.Ops() {
		if op.Class != "" {
			keys = append(keys, op.Name)
		}
	}
	return keys
}

func (v *validator) costs(costs Costs, path string) {
	v.require(len(costs) > 0, path, "must give costs, as in {simple: 1, Exp: 4}")
	for _, key := range sorted(costs) {
		if key == MultiplyAdd || key == ByScalar {
			v.since(4, path+"."+key)
		} else if op := npu.LookupOp(key); !slices.Contains(classes, key) && (op == nil || op.Class == "") {
			v.fail(path+"."+key, "is no element-wise operator, reduction or class%s", spell.HintOrList(key, costKeys()))
		}
		v.positive(costs[key], path+"."+key)
	}
}
