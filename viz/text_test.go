package viz

import (
	"strings"
	"testing"
	"unicode/utf8"

	"npulab/npu/timing/occupancy"
)

func TestTextFormsNameTheirPartsAndFitATerminal(t *testing.T) {
	for kind, draw := range plotters {
		for _, ops := range []int{0, 1, 1000} {
			p := sample(ops, 1e6)
			text := draw(p).text()
			if !strings.Contains(text, p.Units[1].Name) {
				t.Errorf("the %s does not name the unit %s:\n%s", kind, p.Units[1].Name, text)
			}
			for line := range strings.SplitSeq(text, "\n") {
				if utf8.RuneCountInString(line) > 80 {
					t.Errorf("the %s has the line %q", kind, line)
				}
			}
		}
	}
}

func TestALaneShowsBriefWorkAndStalls(t *testing.T) {
	for want, use := range map[rune]occupancy.Use{' ': {}, '▁': {Busy: 1e-6}, '▅': {Busy: 0.5, Stalled: 0.5}, '█': {Busy: 1}, '░': {Busy: 0.1, Stalled: 0.9}} {
		if got := useRune([]occupancy.Use{use}); got != want {
			t.Errorf("%+v is drawn as %q, want %q", use, got, want)
		}
	}
}
