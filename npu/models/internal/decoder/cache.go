package decoder

import (
	"fmt"
	"slices"

	"npulab/npu"
)

var cacheParts = []string{"key", "value"}

// Cache holds the keys and values of the tokens that a batch of sequences has seen.
type Cache struct {
	model         *Model
	batch, length int
	// heads has, by input, the bytes of each head of each sequence, oldest token first.
	heads map[string][][]byte
}

// NewCache returns an empty cache.
func (m *Model) NewCache() *Cache { return &Cache{model: m, heads: map[string][][]byte{}} }

// Len returns how many tokens of each sequence have been appended.
func (c *Cache) Len() int { return c.length }

// Feed returns the inputs of a step's graph. The ids are one sequence after another.
func (c *Cache) Feed(step Step, ids []int) (npu.Feed, error) {
	step, err := c.model.check(step)
	switch {
	case err != nil:
		return nil, err
	case len(ids) != step.Batch*step.Tokens:
		return nil, fmt.Errorf("the step takes %d x %d token ids, not %d", step.Batch, step.Tokens, len(ids))
	case c.length > step.Past:
		return nil, fmt.Errorf("the cache has %d tokens, but the step has room for %d; raise its Past", c.length, step.Past)
	case c.length > 0 && step.Batch != c.batch:
		return nil, fmt.Errorf("the cache has %d sequences, but the step has %d", c.batch, step.Batch)
	}
	tokens, positions := make([]float64, len(ids)), make([]float64, len(ids))
	for i, id := range ids {
		if id < 0 || id >= c.model.vocab {
			return nil, fmt.Errorf("the token id %d is outside the vocabulary of %d", id, c.model.vocab)
		}
		tokens[i], positions[i] = float64(id), float64(c.length+i%step.Tokens)
	}
	feed := npu.Feed{}
	if feed["input_ids"], err = npu.FromValues(npu.I64, tokens, step.Batch, step.Tokens); err != nil || step.Past == 0 {
		return feed, err
	}
	if feed["position_ids"], err = npu.FromValues(npu.I64, positions, step.Batch, step.Tokens); err != nil {
		return nil, err
	}
	return feed, c.addPast(feed, step)
}

// addPast puts the latest tokens in each layer's last slots.
func (c *Cache) addPast(feed npu.Feed, step Step) error {
	for i, l := range c.model.layers {
		slots := l.slots(step.Past)
		if slots == 0 || l.cacheOwner != i {
			continue
		}
		for _, part := range cacheParts {
			t, err := npu.Zeros(npu.F32, step.Batch, c.model.kvHeads, slots, c.model.headSize)
			if err != nil {
				return err
			}
			for h, kept := range c.heads[pastName(i, part)] {
				copy(t.Bytes()[(h+1)*npu.F32.Bytes(slots*c.model.headSize)-len(kept):], kept)
			}
			feed[pastName(i, part)] = t
		}
	}
	return nil
}

// Append adds the keys and values among a step's outputs. After an error the cache is unchanged.
func (c *Cache) Append(outputs npu.Feed) error {
	m, first := c.model, outputs[newName(0, "key")]
	if first == nil || len(first.Shape()) != 4 || first.Len() == 0 {
		return fmt.Errorf("the outputs have no keys %q; give those of a step's graph", newName(0, "key"))
	}
	want := npu.Shape{first.Shape()[0], m.kvHeads, first.Shape()[2], m.headSize}
	if c.length > 0 {
		want[0] = c.batch
	}
	grown, length := map[string][][]byte{}, c.length+want[2]
	for i, l := range m.layers {
		if l.cacheOwner != i {
			continue
		}
		for _, part := range cacheParts {
			t := outputs[newName(i, part)]
			if t == nil || t.DType() != npu.F32 || !slices.Equal(t.Shape(), want) {
				return fmt.Errorf("the output %q must be f32%v", newName(i, part), want)
			}
			heads := make([][]byte, want[0]*want[1])
			copy(heads, c.heads[pastName(i, part)])
			for h, added := range slices.Collect(slices.Chunk(t.Bytes(), len(t.Bytes())/len(heads))) {
				all := append(heads[h], added...)
				heads[h] = all[len(all)-npu.F32.Bytes(l.slots(length)*m.headSize):]
			}
			grown[pastName(i, part)] = heads
		}
	}
	c.batch, c.length, c.heads = want[0], length, grown
	return nil
}
