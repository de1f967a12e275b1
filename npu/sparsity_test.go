package npu

import (
	"math/bits"
	"testing"
)

func TestImpliesHoldsForEveryMask(t *testing.T) {
	const length = 12
	var patterns []Sparsity
	for _, m := range []int{1, 2, 3, 4, 6, 12} {
		for n := 1; n <= m; n++ {
			s, _ := NewSparsity(n, m)
			patterns = append(patterns, s)
		}
	}
	has := func(mask uint, s Sparsity) bool {
		for ; mask != 0; mask >>= s.M() {
			if bits.OnesCount(mask&(1<<s.M()-1)) > s.N() {
				return false
			}
		}
		return true
	}
	for _, s := range patterns {
		for _, other := range patterns {
			always := true
			for mask := range uint(1) << length {
				always = always && (!has(mask, s) || has(mask, other))
			}
			if nested := s.M()%other.M() == 0 || other.M()%s.M() == 0; s.Implies(other) != (always && nested) {
				t.Errorf("%v implies %v: got %v", s, other, s.Implies(other))
			}
		}
	}
}

func FuzzParseSparsity(f *testing.F) {
	for _, text := range []string{"2:4", " 1 : 128", "4:4", "0:4", "5:4", "2:129", "-1:2", "2", "2:4:8", "50%", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := ParseSparsity(text)
		if err != nil {
			return
		}
		if again, err := ParseSparsity(s.String()); err != nil || again != s || s.N() > s.M() || s.Kept(3*s.M()) != 3*s.N() {
			t.Errorf("%q gives %v, and then %v, %v", text, s, again, err)
		}
	})
}
