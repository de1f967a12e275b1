package viz

import (
	"math"
	"strings"
	"testing"

	"npulab/sim/llm"
)

func TestTokenRate(t *testing.T) {
	curve := func(rates ...float64) *llm.Curve {
		c := &llm.Curve{Setup: llm.Setup{Model: "<script>", Device: "board"}}
		for i, rate := range rates {
			c.Points = append(c.Points, llm.Point{Context: 64 << i, TokensPerS: rate, Fits: i < 2})
		}
		return c
	}
	for words, p := range map[string]*Plot{
		"2 to 9 tokens/s, over contexts of 64 to 256 tokens; hollow points do not fit": TokenRate(curve(9, 7, 2), curve(4)),
		"0.01 to 900 tokens/s": TokenRate(curve(900), curve(0.01)),
	} {
		bundle, err := p.MIMEBundle()
		if err != nil || !strings.Contains(string(bundle["text/plain"]), words) || len(bundle["image/png"]) == 0 {
			t.Errorf("got %v and %q, want %q", err, bundle["text/plain"], words)
		}
		if svg, err := encoders[".svg"](p); err != nil || strings.Contains(string(svg), "<script>") {
			t.Errorf("the model's name is not escaped: %v", err)
		}
	}
	for words, p := range map[string]*Plot{"0 curves": TokenRate(), "is empty": TokenRate(nil), "NaN tokens/s": TokenRate(curve(math.NaN()))} {
		if _, err := p.MIMEBundle(); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}
