package viz

import (
	"bytes"
	"encoding/xml"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu/timing"
	"npulab/sim"
)

func TestFormats(t *testing.T) {
	for kind, draw := range plotters {
		for name, start := range map[string]string{"a.png": "\x89PNG", "a.SVG": "<?xml", "a.pdf": "%PDF"} {
			var files [2][]byte
			for i := range files {
				path := filepath.Join(t.TempDir(), name)
				if err := draw(sample(70, 9)).Save(path); err != nil {
					t.Fatal(err)
				}
				files[i] = must(os.ReadFile(path))
			}
			if !bytes.HasPrefix(files[0], []byte(start)) {
				t.Errorf("the %s in %s starts with %q", kind, name, files[0][:8])
			}
			if !bytes.Equal(files[0], files[1]) || bytes.Contains(files[0], []byte("Date (D:")) {
				t.Errorf("the %s in %s differs from run to run", kind, name)
			}
		}
	}
}

func TestBundleIsSmallAndOpaque(t *testing.T) {
	for kind, draw := range plotters {
		for _, ops := range []int{0, 1000} {
			plot := draw(sample(ops, 1e6))
			data := must(plot.MIMEBundle())["image/png"]
			if image := must(png.Decode(bytes.NewReader(data))); !image.(interface{ Opaque() bool }).Opaque() || len(data) > 80e3 {
				t.Errorf("the %s of %d operators takes %d bytes, or lets a dark page through", kind, ops, len(data))
			}
			if text := plot.String(); !strings.HasPrefix(text, "Simulated "+kind+" of net on board: ") {
				t.Errorf("the caption is %q", text)
			}
		}
	}
}

// svgTexts parses a plot's SVG form as XML, and returns what its text elements say.
func svgTexts(t *testing.T, p *Plot) (texts []string) {
	t.Helper()
	type element struct {
		XMLName  xml.Name
		Text     string    `xml:",chardata"`
		Children []element `xml:",any"`
	}
	if err := p.problem(); err != nil {
		t.Fatal(err)
	}
	file, queue := must(encodeSVG(p)), make([]element, 1)
	if err := xml.Unmarshal(file, &queue[0]); err != nil {
		t.Fatal(err)
	}
	if bytes.Count(file, []byte("<text ")) != bytes.Count(file, []byte("<text textLength=")) {
		t.Error("some text has no width of its own")
	}
	if bytes.Contains(file, []byte("NaN")) || bytes.Contains(file, []byte("Inf")) {
		t.Error("a coordinate is not finite")
	}
	for ; len(queue) > 0; queue = append(queue[1:], queue[0].Children...) {
		switch e := queue[0]; e.XMLName.Local {
		case "text":
			texts = append(texts, e.Text)
		case "svg", "g", "path":
		default:
			t.Errorf("there is a %s element", e.XMLName.Local)
		}
	}
	return texts
}

func TestOddNamesAreMadePrintable(t *testing.T) {
	for name, want := range map[string]string{
		"<script>": "<script>", `"&'$x^2$%s`: `"&'$x^2$%s`, "a\x00\n\xffb": `a\x00\n` + "\ufffdb", "卷积 µ": "卷积 µ",
		strings.Repeat("long/", 1000): "Conv #1", "": "Conv #1",
	} {
		p := sample(1, 5)
		p.Model, p.Device, p.Ops[1].Name, p.Units[1].Name = name, name, name, name
		for kind, draw := range plotters {
			plot := draw(p)
			if texts := svgTexts(t, plot); !slices.Contains(texts, want) {
				t.Errorf("the %s has no text %q, only %q", kind, want, texts)
			}
			if _, err := encodePDF(plot); err != nil || strings.Contains(plot.String(), "\n") {
				t.Errorf("the %s has the caption %q, and its PDF the error %v", kind, plot, err)
			}
		}
	}
}

func wantRefusal(t *testing.T, p *Plot, want string) {
	t.Helper()
	dir := t.TempDir()
	_, err := p.MIMEBundle()
	for _, err := range []error{err, p.Save(filepath.Join(dir, "a.png"))} {
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(p.String(), want) {
			t.Errorf("got %v and %q, want %q", err, p, want)
		}
	}
	if len(must(os.ReadDir(dir))) > 0 {
		t.Errorf("a file was written despite %q", want)
	}
}

func TestBadProfiles(t *testing.T) {
	wantRefusal(t, nil, "the plot is empty")
	wantRefusal(t, &Plot{}, "the plot is empty")
	for _, draw := range plotters {
		wantRefusal(t, draw(nil), "the profile is nil")
		for want, spoil := range map[string]func(*sim.Profile){
			"clock_mhz is 0":               func(p *sim.Profile) { *p = sim.Profile{} },
			"clock_mhz is NaN":             func(p *sim.Profile) { p.ClockMHz = math.NaN() },
			"dram_bytes_per_cycle is +Inf": func(p *sim.Profile) { p.DRAMBytesPerCycle = math.Inf(1) },
			`unit "array" has a peak of -`: func(p *sim.Profile) { p.Units[1].PeakMACsPerCycle = -1 },
			`"layer0/conv" has -1 cycles`:  func(p *sim.Profile) { p.Ops[1].Cycles = -1 },
			`"layer0/conv" has 0 cycles`:   func(p *sim.Profile) { p.Ops[1].Cycles = 0 },
			`"layer0/conv" has 92233`:      func(p *sim.Profile) { p.Ops[1].Cycles = math.MaxInt64 },
			"but total_cycles is 7":        func(p *sim.Profile) { p.TotalCycles = 7 },
			"the limit is 256":             func(p *sim.Profile) { p.Units = make([]sim.UnitProfile, 257) },
		} {
			p := sample(2, 5)
			spoil(p)
			wantRefusal(t, draw(p), want)
		}
	}
	p := sample(2, 5)
	p.Timeline.Entries[3].Repeat.End = 4
	wantRefusal(t, Timeline(p), "timeline entry 3 repeats entries 0 to 4")
	p.Timeline = timing.Timeline{}
	wantRefusal(t, Timeline(p), "4 units, and its timeline has 0 lanes")
}

func TestOddProfilesAreDrawn(t *testing.T) {
	for name, change := range map[string]func(*sim.Profile){
		"no time":      func(p *sim.Profile) { p.Ops, p.TotalCycles, p.Timeline.Entries = nil, 0, nil },
		"no traffic":   func(p *sim.Profile) { p.Ops[1].Bytes, p.Ops[2].Bytes = 0, 0 },
		"no bandwidth": func(p *sim.Profile) { p.DRAMBytesPerCycle = 0 },
		"no ceilings":  func(p *sim.Profile) { clear(p.Units) },
		"no limits":    func(p *sim.Profile) { clear(p.Units); p.DRAMBytesPerCycle = 0 },
		"extremes":     func(p *sim.Profile) { p.ClockMHz, p.DRAMBytesPerCycle, p.Ops[1].MACs = 1e-18, 1e18, math.MaxInt64 },
	} {
		for kind, draw := range plotters {
			t.Run(name+" "+kind, func(t *testing.T) {
				p := sample(2, 5)
				change(p)
				plot := draw(p)
				*p = sim.Profile{} // a plot holds all that it needs
				if texts := svgTexts(t, plot); !slices.Contains(texts, "Simulated "+kind+" of net on board") {
					t.Errorf("the title is not among %q", texts)
				}
				plot.text()
			})
		}
	}
}

func TestSaveRefusals(t *testing.T) {
	dir, plot := t.TempDir(), Roofline(sample(1, 5))
	for name, want := range map[string]string{"a.jpg": "must end in .png, .svg, .pdf or .html", "a": "must end in", "no/a.png": "does not exist"} {
		if err := plot.Save(filepath.Join(dir, name)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	if files := must(os.ReadDir(dir)); len(files) > 0 {
		t.Errorf("%v was left behind", files)
	}
}
