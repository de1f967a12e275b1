package llm

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Temperature draws each token at random, from the softmax of the logits divided by t. With 0, the default, it is the likeliest.
func Temperature(t float64) Option { return func(s *settings) { s.sampling.temperature = t } }

// TopK draws only from the k likeliest tokens, and any that tie with the last. With 0, all stay.
func TopK(k int) Option { return func(s *settings) { s.sampling.topK = k } }

// TopP then draws only from the fewest tokens whose probabilities add up to p. With 0, all stay.
func TopP(p float64) Option { return func(s *settings) { s.sampling.topP = p } }

// Seed sets the random numbers of [Temperature]. The default is 0, so a run can be repeated.
func Seed(seed int) Option {
	return func(s *settings) { s.sampling.seed, s.sampling.seeded = seed, true }
}

type sampling struct {
	temperature, topP float64
	topK, seed        int
	seeded            bool
}

func (s sampling) check() error {
	switch {
	case !(s.temperature >= 0 && s.temperature <= math.MaxFloat64):
		return fmt.Errorf("the temperature must be 0 or more, not %v", s.temperature)
	case s.topK < 0:
		return fmt.Errorf("top-k must be 0 or more, not %d", s.topK)
	case !(s.topP >= 0 && s.topP <= 1):
		return fmt.Errorf("top-p must be from 0 to 1, not %v", s.topP)
	}
	return nil
}

func (s sampling) newSource() rand.PCG { return *rand.NewPCG(uint64(s.seed), 0) }

// distribution has the tokens that may come next. Without a temperature it has one.
type distribution []chance

type chance struct {
	id int
	p  float64
}

// distribution applies the temperature, top-k and top-p in that order, as transformers does.
func (s sampling) distribution(logits []float32) (distribution, error) {
	best, err := likeliest(logits)
	if err != nil || s.temperature == 0 {
		return distribution{{best, 1}}, err
	}
	d := make(distribution, len(logits))
	for id, x := range logits {
		d[id] = chance{id, math.Exp((float64(x) - float64(logits[best])) / s.temperature)}
	}
	if s.topK > 0 || s.topP > 0 {
		slices.SortFunc(d, func(a, b chance) int { return cmp.Or(cmp.Compare(logits[b.id], logits[a.id]), a.id-b.id) })
	}
	if n := s.topK; n > 0 && n < len(d) {
		for n < len(d) && logits[d[n].id] == logits[d[n-1].id] {
			n++
		}
		d = d[:n]
	}
	if s.topP > 0 {
		d = d[:d.reach(s.topP*d.total())+1]
	}
	total := d.total()
	for i := range d {
		d[i].p /= total
	}
	return d, nil
}

func (d distribution) total() (sum float64) {
	for _, c := range d {
		sum += c.p
	}
	return sum
}

// reach returns the index at which the probabilities first add up to sum.
func (d distribution) reach(sum float64) int {
	so := 0.0
	for i, c := range d {
		if so += c.p; so >= sum {
			return i
		}
	}
	return len(d) - 1
}

func (d distribution) draw(random *rand.Rand) int {
	return d[d.reach((1-random.Float64())*d.total())].id
}

func (d distribution) of(id int) float64 {
	if i := slices.IndexFunc(d, func(c chance) bool { return c.id == id }); i >= 0 {
		return d[i].p
	}
	return 0
}

// verify turns a token that was drawn from draft into one that is drawn from d.
// It is kept with the ratio of its two probabilities. If not, another comes from where d exceeds draft.
func (d distribution) verify(id int, draft distribution, random *rand.Rand) int {
	if random.Float64()*draft.of(id) < d.of(id) {
		return id
	}
	drafted := make(map[int]float64, len(draft))
	for _, c := range draft {
		drafted[c.id] = c.p
	}
	var excess distribution
	for _, c := range d {
		if c.p > drafted[c.id] {
			excess = append(excess, chance{c.id, c.p - drafted[c.id]})
		}
	}
	if excess == nil { // the two differ only by rounding
		return d.draw(random)
	}
	return excess.draw(random)
}

var errNaN = errors.New("the logits hold NaN or an infinity: the weights are damaged, or a value is too large for its type; " +
	"try --dtype bf16 or f32 (in Go, models.DType), and the same for --kv-cache")

func likeliest(logits []float32) (best int, err error) {
	top := logits[0]
	for id, x := range logits {
		switch {
		case x <= top:
		case x > top:
			best, top = id, x
		default:
			return 0, errNaN
		}
	}
	if math.IsInf(float64(top), 0) {
		return 0, errNaN
	}
	return best, nil
}
