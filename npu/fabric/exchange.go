package fabric

import (
	"context"
	"errors"
	"slices"
	"sync"

	"npulab/npu"
	"npulab/npu/ref"
)

// Exchange moves the bytes of the collectives in one run of some chips, each on a goroutine of its own.
type Exchange struct {
	mutex   sync.Mutex
	arrival sync.Cond
	// inboxes have the pieces that are not yet taken, by their senders' places in the group.
	inboxes map[address][]*npu.Tensor
	running int
	waiting map[address]bool
}

type address struct {
	source string
	chip   int
}

// NewExchange returns the exchange for a run of so many chips.
func NewExchange(chips int) *Exchange {
	e := &Exchange{inboxes: map[address][]*npu.Tensor{}, running: chips, waiting: map[address]bool{}}
	e.arrival.L = &e.mutex
	return e
}

// Join returns the context in which a chip runs. It must call leave when it has ended, even by an error.
func (e *Exchange) Join(ctx context.Context, chip int) (_ context.Context, leave func()) {
	done := map[string]bool{}
	peers := func(source string, op *npu.Op, attrs npu.Attrs, x *npu.Tensor) (*npu.Tensor, error) {
		c := collectiveOf(op.Name, attrs)
		if c.name == "Send" { // the result is the next chip's input
			return x, nil
		}
		if done[source] {
			return nil, ErrRepeated
		}
		done[source] = true
		if err := e.send(c, address{source, chip}, attrs, x); err != nil {
			return nil, err
		}
		pieces, err := e.receive(address{source, chip})
		if err != nil {
			return nil, err
		}
		return join(c, attrs.Int("axis"), pieces)
	}
	return npu.WithPeers(ctx, peers), func() {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.running--
		e.arrival.Broadcast()
	}
}

func (e *Exchange) send(c collective, from address, attrs npu.Attrs, x *npu.Tensor) error {
	// x lies in the chip's memory, which the chip goes on to overwrite, and a slice may share its bytes.
	x, err := npu.FromBytes(x.DType(), slices.Clone(x.Bytes()), x.Shape()...)
	if err != nil {
		return err
	}
	piece := x
	for place, chip := range c.receivers(from.chip) {
		if split := attrs.Int("split"); c.name == "AllToAll" {
			size := x.Shape()[split] / c.count
			piece, err = ref.Eval(npu.Slice(npu.NewGraph("").Const("", x), split, place*size, size, 1))
		}
		if err != nil {
			return err
		}
		e.deliver(address{from.source, chip}, c.place(from.chip), c.count, piece)
	}
	return nil
}

func (e *Exchange) deliver(to address, place, count int, piece *npu.Tensor) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.inboxes[to] == nil {
		e.inboxes[to] = make([]*npu.Tensor, count)
	}
	if e.inboxes[to][place] = piece; !slices.Contains(e.inboxes[to], nil) {
		delete(e.waiting, to)
		e.arrival.Broadcast()
	}
}

// ErrAbandoned is the error of a chip that waits for others that have ended, or that wait too.
var ErrAbandoned = errors.New("the other chips never reach this collective")

// ErrRepeated is the error of a chip that goes through its graph again, as it does in wider types if a value has come near a type's limit.
// The others' pieces would be those of the first run, so they would hide an overflow.
var ErrRepeated = errors.New("a value came near its type's limit, and one chip alone cannot tell if that did harm; run the whole graph to find out, and the chips with AllowOverflow")

func (e *Exchange) receive(at address) ([]*npu.Tensor, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	defer delete(e.waiting, at)
	defer delete(e.inboxes, at)
	for slices.Contains(e.inboxes[at], nil) {
		if e.waiting[at] = true; len(e.waiting) == e.running {
			return nil, ErrAbandoned
		}
		e.arrival.Wait()
	}
	return e.inboxes[at], nil
}

func join(c collective, axis int, pieces []*npu.Tensor) (*npu.Tensor, error) {
	g := npu.NewGraph(c.name)
	values := make([]*npu.Value, len(pieces))
	for i, piece := range pieces {
		values[i] = g.Const("", piece)
	}
	if c.name != "AllReduce" {
		return ref.Eval(npu.Concat(axis, values...), ref.AllowOverflow())
	}
	sum := npu.Cast(values[0], npu.F32)
	for _, v := range values[1:] {
		sum = npu.Add(sum, npu.Cast(v, npu.F32))
	}
	return ref.Eval(npu.Cast(sum, pieces[0].DType()))
}
