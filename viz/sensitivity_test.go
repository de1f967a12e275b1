package viz

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu/quant"
)

func TestSensitivityKeepsTheWorstLayers(t *testing.T) {
	r := &quant.Report{Model: "<net>", Recipe: "w4a8", Samples: 1, SQNR: math.Inf(-1)}
	for i := range 200 {
		r.Layers = append(r.Layers, quant.Effect{Layer: quant.Layer{Name: fmt.Sprintf("fc<%d>", i), Bits: 4}, SQNR: float64(210 - i), SQNR8: math.Inf(1)})
	}
	p, path := Sensitivity(r), filepath.Join(t.TempDir(), "s.svg")
	if err := p.Save(path); err != nil {
		t.Fatal(err)
	}
	svg, text := string(must(os.ReadFile(path))), string(must(p.MIMEBundle())["text/plain"])
	if !strings.Contains(svg, "fc&lt;199&gt;") || strings.Contains(svg, "fc&lt;0&gt;") || strings.Contains(svg, "NaN") {
		t.Errorf("the picture has the wrong layers:\n%s", svg)
	}
	if !strings.Contains(text, "the worst layer is fc<199>, at 11.0 dB") || strings.Count(text, "\n") != mostEffects {
		t.Errorf("the text is\n%s", text)
	}
	r.Layers[3].SQNR = math.NaN()
	for _, bad := range []*quant.Report{nil, {}, r} {
		if _, err := Sensitivity(bad).MIMEBundle(); err == nil {
			t.Errorf("%v was drawn", bad)
		}
	}
}
