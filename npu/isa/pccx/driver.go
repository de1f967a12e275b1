package pccx

import (
	"cmp"
	"errors"
	"fmt"

	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// Flags are the one-bit operands of an instruction. Join them with |.
type Flags int

// The flags.
const (
	FindEMax   Flags = 1 << iota // of a product: keep its largest result in the e_max register
	Accm                         // of a product or a CVO: add to the destination
	WScale                       // of a product: apply the descriptor's scales
	SubEMax                      // of a CVO: subtract e_max from each input first
	RecipScale                   // of a CVO: Scale divides
	Async                        // of a MEMCPY or a CVO: later instructions need not wait for it
)

// Route is the direction of a MEMCPY.
type Route int

// The routes. The high bit is the instruction's from, and the low bit its to.
const (
	L2ToL2 Route = iota
	L2ToHost
	HostToL2
)

// Driver is a pccx NPU as its host sees it. Calls only queue their word or
// their descriptor, and [Driver.Sync] runs them and reports the first fault.
// DDR, the L2 and the tables keep their contents from one Sync to the next.
type Driver struct {
	processor *processor
	queue     Listing
	err       error
}

// NewDriver starts a device that has pccx's engines. Later edits to d do not reach it.
func NewDriver(d *devices.Device) (_ *Driver, err error) {
	defer abort.Catch(&err)
	abort.Check(d.Validate())
	own := abort.Must(devices.Parse(d.Name, []byte(d.String())))
	return &Driver{processor: newProcessor(own)}, nil
}

func (d *Driver) fail(err error) { d.err = cmp.Or(d.err, err) }

// Write puts a tensor of up to three axes in DDR at once, as an array that descriptors can name.
func (d *Driver) Write(name string, t *npu.Tensor) {
	if t == nil || len(t.Shape()) > tile.MaxRank {
		d.fail(fmt.Errorf("array %q needs a tensor of at most %d axes", name, tile.MaxRank))
		return
	}
	d.fail(checkName(name))
	err := abort.Try(func() {
		a := d.processor.declare(array{name, t.DType(), layout.Dense(t.Shape()...), anywhere})
		copy(d.processor.data[a.addr:], t.Bytes())
	})
	if err != nil {
		d.fail(fmt.Errorf("array %q: %w", name, err))
	}
}

// Read returns a copy of an array as the last Sync left it.
func (d *Driver) Read(name string) (_ *npu.Tensor, err error) {
	defer abort.Catch(&err)
	abort.Check(checkName(name))
	if len(d.queue.steps) > 0 || d.err != nil {
		return nil, errors.New("instructions are still queued; call Sync first")
	}
	v := d.processor.resolve(part{name: name})
	t := abort.Must(npu.Zeros(v.dtype, v.layout.Shape()...))
	copy(t.Bytes(), d.processor.gather(v, v.dtype))
	return t, nil
}

// Queue assembles lines of a listing, such as ".dma x", and queues them.
func (d *Driver) Queue(text string) {
	l, err := Assemble("listing", text)
	if d.fail(err); err == nil {
		d.queue.file, d.queue.steps = l.file, append(d.queue.steps, l.steps...)
	}
}

func (d *Driver) issue(op opcode, flags Flags, operands map[field]int) {
	in := instruction{op: op}
	for _, s := range slots[op] {
		if in.f[s.field] = operands[s.field]; s.isFlag() {
			bit := Flags(1) << (s.field - fFindEMax)
			in.f[s.field], flags = int(flags&bit/bit), flags&^bit
		}
	}
	word, err := in.encode()
	if flags != 0 {
		err = fmt.Errorf("%s does not take all of those flags", mnemonics[op])
	}
	if err != nil {
		d.fail(fmt.Errorf("step %d of the queue: %w", len(d.queue.steps)+1, err))
		return
	}
	d.queue.steps = append(d.queue.steps, step{word: word})
}

// Memset sets an entry of a table. Bank 0 holds shapes, and bank 1 the sizes (M, N, K) of products.
func (d *Driver) Memset(bank, index, a, b, c int) {
	d.issue(opMEMSET, 0, map[field]int{fBank: bank, fIndex: index, fA: a, fB: b, fC: c})
}

// Memcpy moves as many 16-bit elements as an entry of bank 0 multiplies to. The host's side is the next DMA descriptor.
func (d *Driver) Memcpy(route Route, dest, src, shape int, flags Flags) {
	d.issue(opMEMCPY, flags, map[field]int{fFrom: int(route >> 1), fTo: int(route & 1), fDest: dest, fSrc: src, fShape: shape})
}

// GEMV multiplies one row by the weights of the next descriptor.
func (d *Driver) GEMV(dest, src int, flags Flags, size, shape, lanes int) {
	d.issue(opGEMV, flags, map[field]int{fDest: dest, fSrc: src, fSize: size, fShape: shape, fLanes: lanes})
}

// GEMM multiplies rows by the weights of the next descriptor, on the systolic array.
func (d *Driver) GEMM(dest, src int, flags Flags, size, shape, lanes int) {
	d.issue(opGEMM, flags, map[field]int{fDest: dest, fSrc: src, fSize: size, fShape: shape, fLanes: lanes})
}

// CVO applies a function of the special-function unit to length elements.
func (d *Driver) CVO(f Func, src, dst, length int, flags Flags) {
	d.issue(opCVO, flags, map[field]int{fFunc: int(f), fSrc: src, fDest: dst, fLength: length})
}

// String disassembles what is queued.
func (d *Driver) String() string {
	if d == nil {
		return "<no driver>"
	}
	return d.queue.String()
}

// Sync runs what is queued, and empties the queue even if that fails.
func (d *Driver) Sync(opts ...Option) (*Result, error) {
	queue, err := d.queue, d.err
	if d.queue, d.err = (Listing{}), nil; err != nil {
		return nil, err
	}
	return d.processor.run(newSettings(opts).ctx, &queue)
}
