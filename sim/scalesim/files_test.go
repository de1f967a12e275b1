package scalesim

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
)

const v2Config = `[general]
run_name = small

[architecture_presets]
ArrayHeight:    8
ArrayWidth:     4
IfmapSramSzkB:  1
FilterSramSzkB: 2
OfmapSramSzkB:  3
IfmapOffset:    0
Bandwidth : 10,20
Dataflow : ws
MemoryBanks: 1

[run_presets]
InterfaceBandwidth: CALC
`

func TestConfigs(t *testing.T) {
	plain := Config{RunName: "small", Rows: 8, Cols: 4, Dataflow: "ws", Ifmap: SRAM{KiB: 1}, Filter: SRAM{KiB: 2}, Ofmap: SRAM{KiB: 3}}
	limited := func(ifmap, filter, ofmap int) Config {
		c := plain
		c.Ifmap.Bandwidth, c.Filter.Bandwidth, c.Ofmap.Bandwidth = ifmap, filter, ofmap
		return c
	}
	user, withUnknown := strings.Replace(v2Config, "CALC", "user", 1), plain
	withUnknown.Unknown = []string{"Author"}
	for text, want := range map[string]Config{
		v2Config: plain,
		strings.NewReplacer("ArrayHeight:", "arrayheight =", ": ws", `: "WS"  # the default`).Replace(v2Config): plain,
		v2Config + "; a note\nAuthor: me\nSparsitySupport : False\nBlockSize : 8":                               withUnknown,
		user: limited(10, 10, 10),
		user + "[layout]\nIfmapSRAMBankBandwidth: 4\nFilterSRAMBankBandwidth: 5": limited(4, 5, 10),
	} {
		if got, err := parseConfig(text); err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("%s\ngot %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestBadConfigs(t *testing.T) {
	edit := func(old, with string) string { return strings.Replace(v2Config, old, with, 1) }
	for text, want := range map[string]string{
		"":                                    "ArrayHeight is missing",
		edit("ArrayWidth", "ArayWidth"):       `line 6: unknown key "ArayWidth"; did you mean "ArrayWidth"?`,
		edit("InterfaceBand", "InterfaceBan"): `did you mean "InterfaceBandwidth"?`,
		edit(":    8", ": 8x8"):               `line 5: ArrayHeight is "8x8": give a whole number`,
		edit(": ws", ": rs"):                  "one of ws, os, is",
		edit("small", "../up"):                "not a path",
		edit("Banks: 1", "Banks: 2"):          "line 13: MemoryBanks",
		v2Config + "SparsitySupport: true\nOptimizedMapping: true": "OptimizedMapping is \"true\": a random sparsity",
		v2Config + "IfmapCustomLayout: True":                       "IfmapCustomLayout",
		v2Config + "FilterCustomLayout: True":                      "FilterCustomLayout",
		v2Config + "UseRamulatorTrace: True":                       "UseRamulatorTrace",
		v2Config + "Dataflow: os":                                  "already set on line 12",
		v2Config + "conv1, 5, 5":                                   "line 17",
	} {
		if _, err := parseConfig(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

const convHeader = "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, Strides,"

var untidyTopologies = []string{
	convHeader + "\nstem, 32, 30, 7, 5, 3, 24, 2,\n",
	"stem,32,30,7,5,3,24,2",
	"Layer, IFMAP Width, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, Strides\n,,,,\nMy net,\nstem,\u00a032,30,7,5,3,24,2,#dw",
	strings.ReplaceAll(convHeader+"\nstem,32,30,7,5,3,24,2,", ",", "\t"),
	strings.ReplaceAll("Exported,today\n"+convHeader+"\n\"stem\",32.0,30,7,5,3,24,2,\n"+convHeader, ",", ";"),
	convHeader + " Batch Size,\nstem, 32, 30, 7, 5, 3, 24, 2, 1,",
	convHeader + " Sparsity,\nstem, 32, 30, 7, 5, 3, 24, 2, 2:4,",
	convHeader + ",,Eh,Ew\nstem, 32, 30, 7, 5, 3, 24, 2,,,13,13",
}

func TestTopologies(t *testing.T) {
	check := func(text, kind string, want ...Layer) {
		t.Helper()
		for _, kind := range []string{kind, ""} {
			if got, err := parseTopology(text, kind); err != nil || !slices.Equal(got, want) {
				t.Errorf("%q as %q: got %v, %v; want %v", text, kind, got, err, want)
			}
		}
	}
	for _, text := range untidyTopologies {
		want := Layer{"stem", 32, 30, 7, 5, 3, 24, 2, 0, ""}
		if strings.Contains(text, "2:4") {
			want.Sparsity = must(npu.NewSparsity(2, 4))
		}
		check(text, "conv", want)
	}
	check("L,M,N,K,\nqDP, 2, 3, 4, 1:1,", "gemm", GEMM("qDP", 2, 3, 4))
	check(",K,N,M,Layer\n,4,3,2,q", "gemm", GEMM("q", 2, 3, 4))
	channel := Layer{"aDP", 9, 9, 3, 3, 1, 1, 1, 0, ""}
	check(convHeader+"\naDP,9,9,3,3,2,1,1,\nb_dp,9,9,3,3,2,1,1,", "conv", channel, channel, Layer{"b_dp", 9, 9, 3, 3, 2, 1, 1, 0, ""})
}

func TestARatioIsFoundOrRefused(t *testing.T) {
	cycles := func(text string, sparse bool) (int64, error) {
		c := must(parseConfig(v2Config))
		c.Sparse = sparse
		report, err := Run(c, must(parseTopology(text, "gemm")))
		if err != nil {
			return 0, err
		}
		return report.Rows[0].TotalCycles, nil
	}
	dense, want := must(cycles("q,16,16,64,", true)), must(cycles("q,16,16,64,2:4", true))
	if got := must(cycles("Note,Sparsity,K,N,M,Layer\nx,2:4,64,16,16,q", true)); got != want || want >= dense {
		t.Errorf("under its heading the ratio gives %d cycles, after the sizes %d, and none %d", got, want, dense)
	}
	for _, text := range []string{"q,16,16,64,2:04:00", "q,16,16,64,2/4", "q,16,16,64,4:2", "Layer,M,N,K,Sparsity\nq,16,16,64,0.0861"} {
		if _, err := cycles(text, true); err == nil || !strings.Contains(err.Error(), "N:M") || must(cycles(text, false)) != dense {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestBadTopologies(t *testing.T) {
	for _, c := range [][3]string{
		{convHeader, "", "no layers"},
		{convHeader + "\nlstm, 1, B, 1, 1, H, H, 1,", "", `line 2: layer "lstm": IFMAP Width is "B"`},
		{convHeader + "\nlstm, A, B, C, D, E, F, G,", "", `IFMAP Height is "A"`},
		{convHeader + "\nfc, 1, 1, 1, ,1 2, 2, 1,", "", `Filter Width is ""`},
		{convHeader + "\na, 1.000, 1, 1, 1, 1, 1, 1,", "", "plain digits"},
		{convHeader + "\na, 2, 2, 3, 3, 1, 1, 1,", "", "larger than its 2x2 input"},
		{convHeader + "\na,4,4,3,3,1,1,1,\nb 4 4 3 3 1 1 1", "", "line 3: put commas"},
		{convHeader + "\n\"a,4,4,3,3,1,1,1,\nb,4,4,3,3,1,1,1,", "", "line 2 opens a quote"},
		{convHeader + " batch size\na, 4, 4, 3, 3, 1, 1, 1, 8,", "", "batch size of 8"},
		{convHeader + "\na, 4, 4, 3, 3, 1, 1, 1, 2,", "", "second stride"},
		{convHeader + "\nDP, 4, 4, 3, 3, 2000000, 1, 1,", "", "more than 1048576 layers"},
		{convHeader + "\na, 4, 4, 3, 3, 1, 1, 1,", "gemm", "-i conv"},
		{"L,M,N,K\na, 4, 4, 3,", "conv", "-i gemm"},
		{"L,M,N,K\na,4,4,3\nb,1,1,1\nTotal,5,5,4", "", `line 4: "Total" looks like`},
		{"L,M,K,N\na, 4, 5, 3,", "gemm", `"K" stands where N belongs`},
	} {
		if _, err := parseTopology(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v, want %q", c[0], err, c[2])
		}
	}
}

// Whatever is read must run.
func FuzzConfig(f *testing.F) {
	f.Add(v2Config)
	f.Add(strings.NewReplacer("CALC", "USER", ":    8", ": 65536", ":     4", ": 65536").Replace(v2Config))
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parseConfig(text); err == nil {
			must(Run(c, []Layer{{"stem", 32, 30, 7, 5, 3, 24, 2, 0, ""}}))
		}
	})
}

func FuzzTopology(f *testing.F) {
	for _, text := range append(untidyTopologies, "g, 50000, 50000, 50000", "wide, 9, 9, 1, 1, 1, 1, 1000") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if layers, err := parseTopology(text, ""); err == nil {
			must(Run(must(parseConfig(v2Config)), layers))
		}
	})
}
