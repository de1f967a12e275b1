package scalesim

import (
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/machine"
)

// The operands. Each has an SRAM of its name, and a port to DRAM.
const (
	ifmap = iota
	filter
	ofmap
)

var (
	operandNames = [3]string{"ifmap", "filter", "ofmap"}
	operandTypes = [3]npu.DType{npu.I8, npu.I8, npu.I32}
	operandAxes  = [3][2]int{{machine.M, machine.K}, {machine.K, machine.N}, {machine.M, machine.N}}
)

func portName(operand int) string { return operandNames[operand] + "_port" }

// mapping is how a dataflow lays a product on the array.
type mapping struct {
	// loops are the axes that lie on the columns and on the rows, and the one that streams.
	loops [3]int
	// stationary is the operand that stays in the cells.
	stationary int
}

var mappings = map[devices.Dataflow]mapping{
	devices.WeightStationary: {[3]int{machine.N, machine.K, machine.M}, filter},
	devices.InputStationary:  {[3]int{machine.M, machine.K, machine.N}, ifmap},
	devices.OutputStationary: {[3]int{machine.N, machine.M, machine.K}, ofmap},
}

// skew is the time from an operand entering the array to its last sum leaving.
func (c *Config) skew() int { return c.Rows + c.Cols - 2 }

// preload is the time to shift the stationary operand in, a row a cycle, however few rows it has.
func (c *Config) preload() int {
	if mappings[c.Dataflow].stationary == ofmap {
		return 0
	}
	return c.Rows
}

// device describes the machine to the engine, with its ports at the given words a cycle.
//
// SCALE-Sim's array streams without a break, however often its SRAMs are refilled on the way.
// So the array here only streams: its skew is a latency, and another unit loads its cells.
func (c *Config) device(words [3]int, lead int) *devices.Device {
	array := &devices.Matrix{
		Rows: c.Rows, Cols: c.Cols, Dataflow: c.Dataflow, LoadCycles: new(0), FillCycles: new(0),
		A: "ifmap", B: "filter", Acc: "ofmap", Types: []devices.MatrixType{{A: npu.I8, B: npu.I8}},
	}
	idleHost := &devices.Host{
		Rate: devices.Rate{Bytes: 1}, MACsPerCycle: 1, OpsPerCycle: 1, Cycles: devices.Costs{"simple": 1, "division": 1, "transcendental": 1},
	}
	d := &devices.Device{
		FormatVersion: 2, Name: "scalesim", ClockMHz: 1000, GlobalMemory: "dram",
		Memories: map[string]*devices.Memory{"dram": {Size: 1 << 56}},
		Units:    map[string]*devices.Unit{"array": {Matrix: array, Latency: c.skew()}, "host": {Host: idleHost}},
	}
	for operand, sram := range c.srams() {
		// A word is an element, so a sum takes four bytes here.
		name, bytes := operandNames[operand], operandTypes[operand].Bytes
		route := devices.Route{From: "dram", To: name, Rate: devices.Rate{Bytes: float64(bytes(words[operand]))}}
		if operand == ofmap {
			route.From, route.To = name, "dram"
		}
		d.Memories[name] = &devices.Memory{Size: devices.Size(bytes(sram.KiB << 10))}
		d.Units[portName(operand)] = &devices.Unit{Copy: []devices.Route{route}}
	}
	d.Memories["start"] = &devices.Memory{Size: 8}
	d.Units["start"] = &devices.Unit{Startup: min(max(lead-1, 0), 1e9), Copy: []devices.Route{{From: "dram", To: "start", Rate: devices.Rate{Bytes: 1}}}}
	if stationary := mappings[c.Dataflow].stationary; stationary != ofmap {
		*[]*string{ifmap: &array.A, filter: &array.B}[stationary] = "cells"
		d.Memories["cells"] = &devices.Memory{Size: devices.Size(aligned(c.Rows * c.Cols))}
		inOneCycle := devices.Route{From: operandNames[stationary], To: "cells", Rate: devices.Rate{Bytes: min(float64(c.Rows*c.Cols), 1e9)}}
		d.Units["preload"] = &devices.Unit{Startup: c.preload() - 1, Copy: []devices.Route{inOneCycle}}
	}
	return d
}
