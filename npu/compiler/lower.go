package compiler

import (
	"fmt"

	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// placed is a routine on its way through the passes, with the kernel that it came from.
type placed struct {
	*program.Routine
	kernel *tile.Kernel
	uses   []use // nil until they are asked for
}

// lower does to one kernel what the passes after the search will, but for the waits. It leaves k as it is.
func (c *compilation) lower(k *tile.Kernel) (r *placed, fits bool, err error) {
	if !k.Manual {
		k = cloneKernel(k)
		if c.enabled("fuse-registers") {
			err = c.mergeMaps(k)
		}
		if err == nil && c.enabled("spread-cores") {
			err = c.spread(k)
		}
	}
	if err == nil {
		r, err = c.place(k)
	}
	if err != nil {
		return nil, false, err
	}
	if !k.Manual && c.enabled("share-rows") {
		c.shareRows(r)
	}
	if !k.Manual && c.enabled("pipeline") {
		c.skewLoops(r)
	}
	return r, c.allocate(r), nil
}

// allocate gives a routine's buffers their slots and addresses, and reports whether they fit.
func (c *compilation) allocate(r *placed) bool {
	fits := r.assignAddresses(c.machine)
	if fits && !r.kernel.Manual && c.enabled("multi-buffer") {
		r.addSlots(c.machine)
		r.assignAddresses(c.machine)
	}
	return fits
}

// withWaits returns a lowered routine as the passes will leave it.
func (c *compilation) withWaits(r *placed) *program.Routine {
	synced := &placed{new(*r.Routine), r.kernel, r.uses}
	switch {
	case r.kernel.Manual:
	case c.enabled("minimal-waits"):
		c.synchronize(synced)
	default:
		c.serialize(synced)
	}
	return synced.Routine
}

// end returns the address after the routine's last buffer in a memory.
func (r *placed) end(memory *machine.Memory) (end int) {
	for i := range r.Buffers {
		if b := &r.Buffers[i]; b.Memory == memory.Name {
			end = max(end, b.End())
		}
	}
	return end
}

// shortage names the first memory that is too small for the routine.
func (r *placed) shortage(m *machine.Machine) string {
	for _, memory := range m.Memories {
		if need := devices.Size(r.end(memory)); need > memory.Size {
			return fmt.Sprintf("its tiles need at least %v of memory %q, which has %v", need, memory.Name, memory.Size)
		}
	}
	return ""
}
