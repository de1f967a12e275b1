package sim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/timing"
	"npulab/test/onnxtest"
)

func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// layersProfile has repeats within repeats: two like layers, each with loops.
func layersProfile(board string, rows, width int) *Profile {
	g := npu.NewGraph("layers")
	y := g.Input("x", npu.F32, rows, width)
	for range 2 {
		y = npu.GELU(npu.MatMul(y, g.ShapeOnly("w", npu.F32, width, width)))
	}
	g.Output("y", y)
	return ok(Time(ok(compiler.Compile(ok(quant.Quantize(g, quant.W4A8)), ok(devices.Get(board)), compiler.AllowOverflow()))))
}

func TestSavedProfileComesBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.json")
	for _, board := range devices.Names() {
		for _, size := range [][2]int{{1, 1}, {7, 131}, {1000, 2051}, {1 << 14, 1 << 14}} {
			want := layersProfile(board, size[0], size[1])
			if err := want.Save(path); err != nil {
				t.Fatal(err)
			}
			got := ok(LoadProfile(path))
			if got.Graph.String() != want.Graph.String() || !reflect.DeepEqual(got.Timeline, want.Timeline) || !bytes.Equal(ok(json.Marshal(got)), ok(json.Marshal(want))) {
				t.Errorf("%s, %v: the profile changed", board, size)
			}
		}
	}
}

func TestProfileAsPowerShellSavesIt(t *testing.T) {
	want := layersProfile("systolic", 7, 131)
	text := bytes.ReplaceAll(ok(json.MarshalIndent(want, "", "\t")), []byte("\n"), []byte("\r\n"))
	utf16 := ok(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text))
	for _, data := range [][]byte{utf16, append([]byte("\ufeff"), text...)} {
		if got := ok(LoadProfile(onnxtest.WriteFile(t, "P.JSON", data))); got.TotalCycles != want.TotalCycles {
			t.Errorf("%d cycles, want %d", got.TotalCycles, want.TotalCycles)
		}
	}
}

func TestBadProfilesAreRefused(t *testing.T) {
	good := string(ok(json.Marshal(layersProfile("systolic", 7, 131))))
	edited := func(edit func(*Profile)) string {
		p := ok(parseProfile(good))
		edit(p)
		return string(ok(json.Marshal(p)))
	}
	withEntries := func(entries ...timing.Entry) string {
		return edited(func(p *Profile) { p.Timeline.Entries = entries })
	}
	span := timing.Entry{Span: timing.Span{End: 10}}
	repeat := func(first, end int, times int64, period timing.Cycles) timing.Entry {
		return timing.Entry{Repeat: &timing.Repeat{First: first, End: end, Times: times, Period: period}}
	}
	doublings := []timing.Entry{{}}
	for i := range 80 {
		doublings = append(doublings, repeat(0, i+1, 1, 1))
	}
	for _, c := range []struct{ text, want string }{
		{"", "empty"},
		{good[:len(good)/2], "cut short"},
		{string(onnxtest.MLP().Bytes()), "not an npulab profile"},
		{`{"architectures": ["LlamaForCausalLM"]}`, "not an npulab profile"},
		{`{"format_version": 1, "name": "a device"}`, "not an npulab profile"},
		{"[" + good + "]", "list of profiles"},
		{`{"format_version": 8, "ops": "reshaped"}`, "format version 8, and this npulab reads up to 7"},
		{"{\"format_version\": 1,\n\"total_cycles\": \"9\"}", "line 2: total_cycles cannot be a JSON string"},
		{`{"format_version": 1, "total_cycles": null, "error": "floats"}`, "refused the model: floats"},
		{strings.Replace(good, "= QMatMul(", "= Fancy(", 1), `unknown operator "Fancy"`},
		{edited(func(p *Profile) { p.ClockMHz = 0 }), "clock_mhz"},
		{edited(func(p *Profile) { p.TotalCycles++ }), "do not add up"},
		{edited(func(p *Profile) { p.Gap.WaitCycles++ }), "parts of gap do not add up"},
		{edited(func(p *Profile) { p.Gap.WaitCycles, p.Gap.HostCycles = p.Gap.WaitCycles+p.Gap.HostCycles+1, -1 }), "parts of gap do not add up"},
		{edited(func(p *Profile) { p.Bound = nil }), "bound_cycles must be"},
		{edited(func(p *Profile) { p.FirstRunCycles, p.ResidentWeightBytes = p.TotalCycles+1, 0 }), "first_run_cycles"},
		{edited(func(p *Profile) { p.FirstRunCycles, p.ResidentWeightBytes = p.TotalCycles-1, 8 }), "first_run_cycles"},
		{edited(func(p *Profile) { p.Schedule = []Turn{{Op: len(p.Ops)}} }), "entry 0 of the schedule"},
		{edited(func(p *Profile) { p.Schedule = p.Turns()[1:] }), "schedule leaves out"},
		{edited(func(p *Profile) { p.Ops[0].Bound = "luck" }), "unknown bound"},
		{edited(func(p *Profile) { p.Units[0].BusyCycles = -1 }), "negative"},
		{edited(func(p *Profile) { p.Units = p.Units[1:] }), "lanes are not the units"},
		{withEntries(timing.Entry{Span: timing.Span{Lane: 99}}), "entry 0 is in lane 99"},
		{withEntries(timing.Entry{Span: timing.Span{Stalled: true, Awaited: -1}}), "lane that does not exist"},
		{withEntries(timing.Entry{Span: timing.Span{Start: 5, End: 4}}), "runs from cycle 5 to 4"},
		{withEntries(span, repeat(0, 2, 1, 10)), "do not come before it"},
		{withEntries(span, repeat(-1, 1, 1, 10)), "do not come before it"},
		{withEntries(span, repeat(0, 1, 1<<62, 4)), "repeats 10 cycles of a lane every 4"},
		{withEntries(span, repeat(0, 1, 1<<62, 10)), "past the end of the run"},
		{withEntries(span, repeat(0, 0, 1<<62, 0)), "more spans than"},
		{withEntries(doublings...), "more spans than"},
	} {
		path := onnxtest.WriteFile(t, "p.json", []byte(c.text))
		if _, err := LoadProfile(path); err == nil || !strings.Contains(err.Error(), c.want) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if _, err := LoadProfile(filepath.Join(t.TempDir(), "absent.json")); err == nil || strings.Contains(err.Error(), "not an npulab") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseProfile(f *testing.F) {
	f.Add(`{"format_version":1,"clock_mhz":1,"total_cycles":99,"ops":[{"cycles":99,"bound":"memory"}],"units":[{"name":"u"}],` +
		`"timeline":{"lanes":["u"],"entries":[{"start":1,"end":3},{"repeat":{"first":0,"end":1,"times":3,"period":2}},{"repeat":{"first":0,"end":2,"times":2,"period":9}}]}}`)
	f.Add(string(ok(json.Marshal(layersProfile("systolic", 1, 1)))))
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parseProfile(text)
		if err != nil {
			return
		}
		if _, err := json.Marshal(p); err != nil || fmt.Sprint(p) == "" {
			t.Error(err)
		}
		seen := 0
		for s := range p.Timeline.Spans() {
			if s.Start < 0 || int64(s.End) > p.TotalCycles || s.Lane >= len(p.Units) {
				t.Fatalf("span %+v was accepted", s)
			}
			if seen++; seen > 1000 {
				break
			}
		}
	})
}
