package devices

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"npulab/internal/strictyaml"
)

func source(t testing.TB, name string) string {
	t.Helper()
	text, err := Source(name)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestBuiltInsLoadAndPrintBack(t *testing.T) {
	for _, name := range Names() {
		d, err := Get(strings.ToUpper(name))
		if err != nil {
			t.Fatal(err)
		}
		again, err := Parse("printed", []byte(d.String()))
		if err != nil || d.Name != name || !reflect.DeepEqual(d, again) {
			t.Errorf("%s does not print back (%v):\n%v", name, err, d)
		}
	}
}

func TestEveryFigureSaysWhereItComesFrom(t *testing.T) {
	figure := regexp.MustCompile(`^[^#]*: (\d|true|false|\[|\{)`)
	mark := regexp.MustCompile(`#.*\[(sourced \d|derived|calibrated|assumed)\]`)
	for _, name := range Names() {
		for line := range strings.Lines(source(t, name)) {
			if figure.MatchString(line) && !mark.MatchString(line) && !strings.HasPrefix(line, "format_version") && !strings.HasPrefix(line, "  summary:") && !strings.HasPrefix(line, "  error_") {
				t.Errorf("%s: unmarked: %s", name, line)
			}
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	good := source(t, "systolic")
	for _, c := range []struct{ old, faulty, want string }{
		{"rows: 32", "row: 32", `unknown key; did you mean "rows"?`},
		{"rows: 32", "rows: 1.5", "expected a whole number"},
		{"rows: 32", "rows: 010", "leading zero"},
		{"rows: 32", "rows: -1", "must be from 1"},
		{"cols: 32", "rows: 16", "already set on line"},
		{"b: filter", "b: filtre", `no memory "filtre"; did you mean "filter"?`},
		{"b: filter", "b: dram", "only the host computes"},
		{"acc: ofmap", "acc: ifmap", `no unit copies from "ifmap" to "dram"`},
		{"  filter:", "  spare: {size: 1KiB}\n  filter:", "no unit can reach it; add {from: dram, to: spare"},
		{"size: 16GiB", "size: 16 gigs", "is not a size"},
		{"rate: 8GB/s", "rate: 8", "is not a rate"},
		{"rate: 8GB/s", "rate: 8Gb/s", "could mean bits"},
		{"size: 64KiB", "size: 512Kb", "could mean bits"},
		{"bandwidth: 192B/cycle", "bandwidth: 0GB/s", "is not a rate"},
		{"dataflow: ws", "dataflow: rs", "must be ws, is or os"},
		{"{a: i8, b: i4}", "{a: i8, b: int4}", "unknown element type"},
		{"{simple: 1, division: 4,", "{simple: 1, Gelo: 4,", `did you mean "Gelu"`},
		{"clock_mhz: 1000", "clock_mhz: .nan", "must be between"},
		{"clock_mhz: 1000", "clock_mhz: 1GHz", "in MHz with no unit, as `clock_mhz: 1000`"},
		{"clock_mhz: 1000", "clock_mhz: 666.5 mhz", "`clock_mhz: 666.5`"},
		{"rows: 32", "rows: 32 PEs", "with no unit"},
		{"rows: 32", "rows: '32'", "with no quotes"},
		{"      rows: 32", "\trows: 32", "indent with spaces"},
		{"      cols: 32", "    \tcols: 32", "indent with spaces"},
	} {
		line := strings.Count(good[:strings.Index(good, c.old)], "\n") + 1
		_, err := Parse("my.yaml", []byte(strings.Replace(good, c.old, c.faulty, 1)))
		place := regexp.MustCompile(`^my.yaml:(\d+):`)
		if err == nil || !strings.Contains(err.Error(), c.want) || !place.MatchString(err.Error()) ||
			place.FindStringSubmatch(err.Error())[1] != strconv.Itoa(line) {
			t.Errorf("%s: error = %v, want line %d and %q", c.faulty, err, line, c.want)
		}
	}
}

func TestWholeFileFaults(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "is empty",
		"format_version: 7\nflux: 1":   "upgrade npulab",
		"groups: &g {a: {groups: *g}}": "aliases expand",
		"name: a\n---\nname: b":        "second YAML document",
		"- 1":                          "expected keys",
		strings.Repeat("#", strictyaml.MaxBytes+1): "at most 1 MiB",
		"format_version: 1\nname: x\nunits: {":     "my.yaml:3: this is not valid YAML",
	} {
		if _, err := Parse("my.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: error = %v, want %q", text, err, want)
		}
	}
	if _, err := Get("xc7z02"); err == nil || !strings.Contains(err.Error(), `did you mean "xc7z020"`) {
		t.Errorf("a misspelt board gave %v", err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	good := source(t, "systolic")
	want, _ := Parse("", []byte(good))
	untidy := "\ufeff" + strings.NewReplacer("\n", "\r\n", "dataflow: ws", "Dataflow: WS", "64KiB", "64 kib", "a: i8", "a: I8").Replace(good) + "---\r\n"
	if got, err := Parse("", []byte(untidy)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range Names() {
		f.Add(source(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Parse("fuzz", []byte(text))
		if err != nil {
			return
		}
		if _, err := Parse("printed", []byte(d.String())); err != nil {
			t.Errorf("an accepted device does not print back: %v", err)
		}
	})
}
