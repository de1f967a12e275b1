package decoder

import (
	"errors"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// part is one of the tensors that a layer caches. A step gives it as [batch, kvHeads, tokens, width].
type part struct {
	name string
	// tokensLast says that the cache has it transposed, as the products read it.
	tokensLast bool
	isScales   bool
}

var keyPart, valuePart = part{name: "key", tokensLast: true}, part{name: "value"}

func (p part) scales() part { return part{p.name + "_scale", true, true} }

func (c *config) parts(s Step) []part {
	parts := []part{keyPart, valuePart}
	if c.latent.rank > 0 { // which is both
		parts = parts[:1]
	}
	if s.CacheType.IsFloat() {
		return parts
	}
	return append(parts, lists.Map(parts, part.scales)...)
}

func (p part) dtype(s Step) npu.DType {
	if p.isScales {
		return npu.F32
	}
	return s.CacheType
}

func (p part) width(c *config) int {
	if p.isScales {
		return 1
	}
	return c.headSize
}

func (p part) shape(c *config, batch, slots int) npu.Shape {
	if p.tokensLast {
		return npu.Shape{batch, c.kvHeads, p.width(c), slots}
	}
	return npu.Shape{batch, c.kvHeads, slots, p.width(c)}
}

// Cache holds the keys and values of the tokens that a batch of sequences has seen.
type Cache struct {
	model  *Model
	step   Step // the last that was fed
	length int
	kept   npu.Feed // by input
	// overwritten has, by position, what the last tokens took the place of in a ring.
	overwritten map[int]npu.Feed
}

// NewCache returns an empty cache.
func (m *Model) NewCache() *Cache {
	return &Cache{model: m, kept: npu.Feed{}, overwritten: map[int]npu.Feed{}}
}

// Len returns how many tokens of each sequence have been appended.
func (c *Cache) Len() int { return c.length }

// Feed returns the inputs of a step's graph. The ids are one sequence after another.
func (c *Cache) Feed(step Step, ids []int) (npu.Feed, error) {
	step, err := c.admit(step, ids)
	if err != nil {
		return nil, err
	}
	if c.step = step; c.length == 0 {
		clear(c.kept)
	}
	tokens, positions := make([]float64, len(ids)), make([]float64, len(ids))
	for i, id := range ids {
		tokens[i], positions[i] = float64(id), float64(c.length+i%step.Tokens)
	}
	feed := npu.Feed{}
	if feed["input_ids"], err = npu.FromValues(npu.I64, tokens, step.Batch, step.Tokens); err != nil || step.Past == 0 {
		return feed, err
	}
	if feed["position_ids"], err = npu.FromValues(npu.I64, positions, step.Batch, step.Tokens); err != nil {
		return nil, err
	}
	return feed, c.each(func(i int, p part, r reach) (err error) {
		slots, positions := r.slots(step.Past), r.named("slot_positions")
		if slots > 0 && feed[positions] == nil {
			feed[positions], err = npu.FromValues(npu.I64, r.positions(slots, c.length), slots)
		}
		if slots > 0 && err == nil {
			feed[pastName(i, p.name)], err = c.resize(i, p, slots)
		}
		return err
	})
}

func (c *Cache) admit(step Step, ids []int) (Step, error) {
	step, err := c.model.check(step)
	switch was := c.step; {
	case err != nil:
	case len(ids) != step.Batch*step.Tokens:
		err = fmt.Errorf("the step takes %d x %d token ids, not %d", step.Batch, step.Tokens, len(ids))
	case slices.Min(ids) < 0:
		err = fmt.Errorf("the token id %d is outside the vocabulary of %d", slices.Min(ids), c.model.vocab)
	case slices.Max(ids) >= c.model.vocab:
		err = fmt.Errorf("the token id %d is outside the vocabulary of %d", slices.Max(ids), c.model.vocab)
	case c.length > step.Past:
		err = fmt.Errorf("the cache has %d tokens, but the step has room for %d; raise its Past", c.length, step.Past)
	case c.length == 0:
	case step.Batch != was.Batch:
		err = fmt.Errorf("the cache has %d sequences, but the step has %d", was.Batch, step.Batch)
	case step.CacheType != was.CacheType || step.Window != was.Window || step.Sinks != was.Sinks:
		err = fmt.Errorf("the cache has CacheType %v, Window %d and Sinks %d, and every step must have the same", was.CacheType, was.Window, was.Sinks)
	}
	return step, err
}

// each visits the parts of every layer that owns a cache, until an error.
func (c *Cache) each(visit func(layer int, p part, r reach) error) error {
	for i, l := range c.model.layers {
		if l.cacheOwner != i {
			continue
		}
		for _, p := range c.model.parts(c.step) {
			if err := visit(i, p, c.step.reach(l)); err != nil {
				return err
			}
		}
	}
	return nil
}

// resize gives a part that many slots. A ring does not wrap before it is full, so tokens keep their slots.
func (c *Cache) resize(layer int, p part, slots int) (*npu.Tensor, error) {
	name, shape := pastName(layer, p.name), p.shape(c.model.config, c.step.Batch, slots)
	old := c.kept[name]
	if old != nil && slices.Equal(old.Shape(), shape) {
		return old, nil
	}
	t, err := npu.Zeros(p.dtype(c.step), shape...)
	if err != nil {
		return nil, err
	}
	if c.kept[name] = t; old == nil {
		return t, nil
	}
	rows := shape[:2].Len()
	if p.tokensLast {
		rows = shape[:3].Len()
	}
	to, from := t.Len()/rows, old.Len()/rows
	for row := range rows {
		move(t, row*to, 1, old, row*from, min(to, from))
	}
	return t, nil
}

// move copies n consecutive elements to places that are stride apart.
func move(dst *npu.Tensor, to, stride int, src *npu.Tensor, from, n int) {
	size, out, in := dst.DType().Bits()/8, dst.Bytes(), src.Bytes()
	switch {
	case size == 0:
		for i := range n {
			at, nibble := to+i*stride, in[(from+i)/2]>>((from+i)%2*4)&0xf
			out[at/2] = out[at/2]&(0xf0>>(at%2*4)) | nibble<<(at%2*4)
		}
	case stride == 1:
		copy(out[to*size:], in[from*size:][:n*size])
	default:
		for i := range n {
			copy(out[(to+i*stride)*size:], in[(from+i)*size:][:size])
		}
	}
}

// Append adds the keys and values among the outputs of the step that was last fed. It checks them all first.
func (c *Cache) Append(outputs npu.Feed) error {
	m, step := c.model, c.step
	switch {
	case outputs[newName(0, keyPart.name)] == nil:
		return fmt.Errorf("the outputs have no keys %q; give those of a step's graph", newName(0, keyPart.name))
	case step.Tokens == 0:
		return errors.New("the cache has fed no step; get the step's inputs from its Feed")
	}
	err := c.each(func(i int, p part, _ reach) error {
		t, want := outputs[newName(i, p.name)], npu.Shape{step.Batch, m.kvHeads, step.Tokens, p.width(m.config)}
		if t == nil || t.DType() != p.dtype(step) || !slices.Equal(t.Shape(), want) {
			return fmt.Errorf("the output %q must be %v%v", newName(i, p.name), p.dtype(step), want)
		}
		return nil
	})
	if err == nil {
		err = c.each(func(i int, p part, r reach) error { return c.store(i, p, r, outputs[newName(i, p.name)]) })
	}
	if err == nil {
		c.length += step.Tokens
	}
	return err
}

func (c *Cache) store(layer int, p part, r reach, added *npu.Tensor) error {
	tokens, width := c.step.Tokens, p.width(c.model.config)
	slots := r.slots(max(c.step.Past, c.length+tokens))
	if slots == 0 {
		return nil
	}
	t, err := c.resize(layer, p, slots)
	if err != nil {
		return err
	}
	slotStride, stride := width, 1
	if p.tokensLast {
		slotStride, stride = 1, slots
	}
	for token := range tokens {
		slot := r.slot(c.length + token)
		if slot < 0 {
			continue
		}
		c.spare(pastName(layer, p.name), p, slot, c.length+token, c.length+tokens)
		for head := range c.step.Batch * c.model.kvHeads {
			move(t, head*slots*width+slot*slotStride, stride, added, (head*tokens+token)*width, width)
		}
	}
	return nil
}
