package pccx

import (
	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/machine"
)

const (
	wordBytes    = 16
	wordElements = 8 // of BF16
	maxWords     = 1 << 17
	tableEntries = 64
	maxEntry     = 1<<16 - 1
)

// target is a device, with the parts that each instruction drives.
type target struct {
	*machine.Machine
	l2          *machine.Memory
	words       int // that the L2 has and an address reaches
	load, store *machine.Unit
	sfu         *machine.Unit
	engines     [2]*engine // by opcode
}

// engine is a matrix unit with its stream of weights.
type engine struct {
	*machine.Unit
	port    *machine.Unit
	fifo    *machine.Memory
	product npu.Product
}

// newTarget finds the parts by what they do, so that an edited device serves as well. It aborts if one is missing.
func newTarget(d *devices.Device) *target {
	t := &target{Machine: abort.Must(machine.New(d))}
	if lacks := t.findParts(); lacks != "" {
		abort.Withf("device %q cannot run pccx instructions: it needs %s; use pccx-v002, pccx-v001, or an edited copy of one", d.Name, lacks)
	}
	t.words = min(int(t.l2.Size)/wordBytes, maxWords)
	return t
}

func (t *target) findParts() (lacks string) {
	for _, u := range t.Units {
		product := u.Rules(npu.BF16, npu.I4)
		if !product.Stepwise || product.Result != npu.BF16 {
			continue
		}
		e := &engine{Unit: u, fifo: t.Memory(u.Matrix.B), product: product}
		if t.l2 == nil {
			t.l2 = t.Memory(u.Matrix.A)
		}
		if e.port = t.copier(t.Global, e.fifo); e.port == nil || e.fifo == t.l2 || u.Matrix.A != t.l2.Name || u.Matrix.Acc != t.l2.Name {
			return "its matrix units to share one memory for activations and sums, and each to have a port for weights"
		}
		if u.Matrix.MaxStream == 1 {
			t.engines[opGEMV] = e
		} else {
			t.engines[opGEMM] = e
		}
	}
	if t.l2 == nil || len(t.Groups) > 1 {
		return "a matrix unit that sums bf16 by i4 stepwise in bf16, and no groups of cores"
	}
	for _, u := range t.Units {
		if u.Vector != nil && u.Vector.Memory == t.l2.Name {
			t.sfu = u
		}
	}
	if t.load, t.store = t.copier(t.Global, t.l2), t.copier(t.l2, t.Global); t.load == nil || t.store == nil {
		return "direct copies between " + t.Global.Name + " and " + t.l2.Name
	}
	return ""
}

func (t *target) copier(from, to *machine.Memory) *machine.Unit {
	if path, ok := t.Path(from, to, t.Groups[0], false); ok && len(path) == 1 {
		return path[0].Unit
	}
	return nil
}

// longestCVO returns the most elements that the SFU reads for one instruction.
func (t *target) longestCVO() int {
	if limit := t.sfu.Vector.MaxElements; limit > 0 {
		return min(limit, maxEntry)
	}
	return maxEntry
}

func wordsOf(dtype npu.DType, elements int) int {
	return layout.CeilDiv(dtype.Bytes(elements), wordBytes)
}
