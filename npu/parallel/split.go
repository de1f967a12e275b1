// Package parallel divides a step of a language model among chips.
//
// It works on any step's graph, quantized or not, and knows no family. Where the layers' results are needed
// whole, each chip makes a share and a collective joins them. The shares are traced back through the operators to the
// weights and the KV cache, so heads, groups of scales and experts fall to chips by themselves. Whatever no share
// reaches, such as a norm, is done by every chip.
package parallel

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
)

// Split says how many ways a model is divided, by each kind of parallelism. Zero means 1. Their product is the number of chips.
// Neighbouring chips share tensors, then experts, and then a pipeline.
type Split struct {
	// Tensor chips share the heads of attention, and the outputs of each large product.
	Tensor int `json:"tp"`
	// Pipeline stages each have a run of layers.
	Pipeline int `json:"pp"`
	// Expert groups each have some of a mixture's experts, and repeat all else.
	Expert int `json:"ep"`
}

// Normal returns the split with 1 for each zero.
func (s Split) Normal() Split {
	return Split{cmp.Or(s.Tensor, 1), cmp.Or(s.Pipeline, 1), cmp.Or(s.Expert, 1)}
}

// Width returns the number of chips in a stage.
func (s Split) Width() int { s = s.Normal(); return s.Tensor * s.Expert }

// Chips returns the number of chips.
func (s Split) Chips() int { return s.Width() * s.Normal().Pipeline }

func (s Split) String() string {
	s = s.Normal()
	return fmt.Sprintf("tp=%d,pp=%d,ep=%d", s.Tensor, s.Pipeline, s.Expert)
}

// ParseSplit reads a split as it prints, such as "tp=4,pp=2". What is left out is 1.
func ParseSplit(text string) (Split, error) {
	var s Split
	keys, fields := []string{"tp", "pp", "ep"}, []*int{&s.Tensor, &s.Pipeline, &s.Expert}
	for part := range strings.SplitSeq(text, ",") {
		key, number, _ := strings.Cut(part, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		at := slices.Index(keys, key)
		n, err := strconv.Atoi(strings.TrimSpace(number))
		switch {
		case at < 0:
			return Split{}, fmt.Errorf("%.20q is no kind of parallelism%s", key, spell.HintOrList(key, keys))
		case err != nil || n < 1:
			return Split{}, fmt.Errorf("%s needs a whole number, 1 or more, as in %s=2", key, key)
		case *fields[at] != 0:
			return Split{}, fmt.Errorf("%s is given twice", key)
		}
		*fields[at] = n
	}
	return s.Normal(), s.check()
}

func (s Split) check() error {
	if s = s.Normal(); min(s.Tensor, s.Pipeline, s.Expert) < 1 || max(s.Tensor, s.Pipeline, s.Expert, s.Chips()) > npu.MaxChips {
		return fmt.Errorf("%v is not from 1 to %d chips", s, npu.MaxChips)
	}
	return nil
}

// Splits returns every split of so many chips, those with fewer stages first, and then those with fewer groups of experts.
func Splits(chips int) (all []Split) {
	for pp := 1; pp <= chips; pp++ {
		for ep := 1; ep*pp <= chips; ep++ {
			if chips%(pp*ep) == 0 {
				all = append(all, Split{chips / (pp * ep), pp, ep})
			}
		}
	}
	return all
}
