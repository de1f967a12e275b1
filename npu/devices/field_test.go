package devices

import (
	"reflect"
	"strings"
	"testing"
)

func get(t testing.TB, name string) *Device {
	t.Helper()
	d, err := Get(name)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestSetMatchesEditingTheFields(t *testing.T) {
	five := 5
	for setting, edit := range map[string]func(*Device){
		"clock_mhz=250":                    func(d *Device) { d.ClockMHz = 250 },
		"Memories.weights.Size=1 MiB":      func(d *Device) { d.Memories["weights"].Size = 1 << 20 },
		"units.array.matrix.dataflow=OS":   func(d *Device) { d.Units["array"].Matrix.Dataflow = OutputStationary },
		"units.*.matrix.fill_cycles=5":     func(d *Device) { d.Units["array"].Matrix.FillCycles = &five },
		"units.hp1_read.copy.0.rate=2GB/s": func(d *Device) { d.Units["hp1_read"].Copy[0].Rate = Rate{2e9, true} },
		"units.vector.vector.cycles.Exp=3": func(d *Device) { d.Units["vector"].Vector.Cycles["Exp"] = 3 },
		"chip.control={dsp: 2, lut: 100}":  func(d *Device) { d.Chip.Control = Resources{DSP: 2, LUT: 100} },
		"memories.*.block.area.bram=0.5":   func(d *Device) { eachBlock(d, func(b *Block) { b.Area.BRAM = 0.5 }) },
	} {
		original := get(t, "xc7z020")
		got, want := original.Clone(), get(t, "xc7z020")
		edit(want)
		path, value, _ := strings.Cut(setting, "=")
		if err := got.Set(path, value); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\n%v", setting, err, got)
		}
		if !reflect.DeepEqual(original, get(t, "xc7z020")) {
			t.Errorf("%s reached the device that was cloned", setting)
		}
		text, err := got.Field(path)
		if err != nil || original.Set(path, text) != nil || !reflect.DeepEqual(original, want) {
			t.Errorf("%s reads back as %q (%v)", setting, text, err)
		}
	}
}

func eachBlock(d *Device, edit func(*Block)) {
	for _, m := range d.Memories {
		if m.Block != nil {
			edit(m.Block)
		}
	}
}

func TestSetReachesIntoGroups(t *testing.T) {
	d := &Device{Groups: map[string]*Group{"core": {Count: 2, Units: map[string]*Unit{"cube": {}}}}}
	for _, path := range []string{"units.cube.startup", "groups.core.units.cube.latency", "groups.core.count"} {
		if err := d.Set(path, "7"); err != nil {
			t.Fatal(err)
		}
	}
	if g := d.Groups["core"]; g.Count != 7 || g.Units["cube"].Startup != 7 || g.Units["cube"].Latency != 7 {
		t.Errorf("got %v", d)
	}
}

func TestBadSettingsChangeNothing(t *testing.T) {
	for setting, want := range map[string]string{
		"clock=1":                      "no such field",
		"clock_mhz=1GHz":               "`clock_mhz: 1000`",
		"clock_mhz=":                   "empty",
		"clock_mhz.x=1":                "nothing inside",
		"units.aray.matrix.rows=8":     `did you mean "array"`,
		"units.*.matrix.row=8":         `did you mean "rows"`,
		"units.vector.matrix.rows=8":   "units.vector.matrix: the device has no such entry",
		"units.array.matrix.rows=1.5":  "a whole number",
		"units.hp0_read.copy.1.rate=1": "copy.1: there is no such field",
		"units.*.copy.*.rate=16":       "is not a rate",
	} {
		d := get(t, "xc7z020")
		path, value, _ := strings.Cut(setting, "=")
		if err := d.Set(path, value); err == nil || !strings.Contains(err.Error(), want) || !reflect.DeepEqual(d, get(t, "xc7z020")) {
			t.Errorf("%s: error = %v, want %q and no change", setting, err, want)
		}
	}
}

func FuzzSet(f *testing.F) {
	f.Add("units.*.copy.*.rate", "16B/cycle")
	f.Add("groups", "{a: {count: 2, groups: {b: ~}}}")
	board := get(f, "xc7z020")
	f.Fuzz(func(t *testing.T, path, value string) {
		d := board.Clone()
		if d.Set(path, value) != nil && !reflect.DeepEqual(d, board) {
			t.Error("a failure changed the device")
		}
		if a := d.Area(); a != nil && !(a.MM2 >= 0) {
			t.Errorf("the area is %v", a)
		}
	})
}
