package compat

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/isa/pccx"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/repl/history"
	"npulab/sim"
	"npulab/sim/sweep"
	"npulab/sim/vectors"
)

const (
	wantSuffix = ".want.npz"
	textBoard  = "systolic"
)

// formats says how to open each kind of kept file, and what it must still give. The
// cycles of a program are not among that, since they follow the timing model as it improves.
var formats = map[string]func(t *testing.T, name string){
	"*.npu": func(t *testing.T, name string) {
		a := must(program.LoadArtifact(name))
		sameOutputs(t, name, must(ref.Run(a.Graph, input())))
		if a.Program != nil {
			sameOutputs(t, name, must(sim.Run(a.Program, input())).Outputs)
		}
	},
	"spec.yaml": func(t *testing.T, name string) {
		sameOutputs(t, name, must(ref.Run(must(models.Load(name)), input())))
	},
	"*.ir": func(t *testing.T, name string) {
		p := must(compiler.CompileFile(name, must(devices.Get(textBoard+".device.yaml"))))
		sameOutputs(t, name, must(sim.Run(p, input())).Outputs)
	},
	"w4a8.pccx": func(t *testing.T, name string) {
		listing := must(pccx.Assemble(name, string(must(os.ReadFile(name)))))
		sameOutputs(t, name, must(pccx.Run(listing, must(program.Load("w4a8.npu")), input())).Outputs)
	},
	"*.device.yaml": func(t *testing.T, name string) {
		d := must(devices.Get(name))
		respelt := strings.ReplaceAll(string(must(os.ReadFile(name))), "fifo: true", "lifetime: instruction")
		keepsAll(t, yaml.Unmarshal, []byte(respelt), []byte(d.String()))
		if d.Validation != nil && d.Validated() != d.Validation.Summary {
			t.Errorf("nobody edited it, and it is now %s", d.Validated())
		}
	},
	"*.profile.json": func(t *testing.T, name string) {
		profile, again := must(sim.LoadProfile(name)), filepath.Join(t.TempDir(), name)
		check(profile.Save(again))
		was, is := must(os.ReadFile(name)), must(os.ReadFile(again))
		if bytes.Contains(was, []byte(`"nodes"`)) { // Up to version 2 the graph is a list of nodes. Package graphfile tests that it survives as text.
			var fields map[string]any
			check(json.Unmarshal(was, &fields))
			delete(fields, "graph")
			was = must(json.Marshal(fields))
		}
		if saved := must(sim.LoadProfile(again)); saved.Graph.String() != profile.Graph.String() {
			t.Errorf("its graph is saved as\n%v\nand was\n%v", saved.Graph, profile.Graph)
		}
		keepsAll(t, json.Unmarshal, was, is)
		if profile.Chips > 1 { // its graph is one chip's part
			return
		}
		if retimed := must(sim.Time(must(compiler.Compile(profile.Graph, must(devices.Get(textBoard)))))); retimed.MACs != profile.MACs {
			t.Errorf("its model has %d MACs on another board, and had %d", retimed.MACs, profile.MACs)
		}
	},
	"*.sweep": func(t *testing.T, name string) {
		results, again := must(sweep.Merge(name)), filepath.Join(t.TempDir(), "again.csv")
		was := columns(name + ".csv")
		if was["global_bytes"] == nil { // Version 1 had another meaning of this name, and another ranking.
			was["global_bytes"] = was["dram_bytes"]
			delete(was, "dram_bytes")
			check(results.Rank("latency", "area", "power"))
		}
		check(results.SaveCSV(again))
		for heading, want := range was {
			if got := columns(again)[heading]; !slices.Equal(got, want) {
				t.Errorf("%s was %q, and is now %q", heading, want, got)
			}
		}
	},
	"*.vectors": func(t *testing.T, name string) {
		for file, right := range map[string]bool{"writes.hex": true, "final.dram.hex": true, "output0.hex": true, "initial.dram.hex": false, "initial.dram.bin": false} {
			if r := must(vectors.Check(name, []string{filepath.Join(name, file)})); r.Passed != right || !right && r.Difference.Instruction.Kind != "copy" {
				t.Errorf("%s: %v", file, r)
			}
		}
		again := t.TempDir()
		check(os.CopyFS(again, os.DirFS(name)))
		writeVectors(again) // which may replace them
	},
	"history.jsonl": func(t *testing.T, name string) {
		if all := history.Open(name).All(); len(all) != 1 || all[0].Code != historyCell {
			t.Errorf("it holds %v", all)
		}
	},
}

func TestKeptFilesOpen(t *testing.T) {
	for pattern, open := range formats {
		for _, path := range kept(t, pattern) {
			t.Run(path, func(t *testing.T) {
				defer func() {
					if err := recover(); err != nil {
						t.Fatal(err)
					}
				}()
				t.Chdir(filepath.Dir(path))
				open(t, filepath.Base(path))
			})
		}
	}
}

// Version 1 did not mark what a device or a recipe imposed. Each file is one MatMul, named fc.
func TestTheRunsOfVersion1AreChecked(t *testing.T) {
	t.Chdir(filepath.Join("testdata", "0.1"))
	large := npu.Feed{"x": ref.Mul(input()["x"], 1e5)}
	for name, want := range map[string]string{"f16.npu": "f16 ends at", "w4a16.npu": "f16 ends at", "static.npu": "saturate"} {
		a := must(program.LoadArtifact(name))
		_, simErr := sim.Run(a.Program, large)
		_, refErr := ref.Run(a.Graph, large)
		for _, err := range []error{simErr, refErr} {
			if message := fmt.Sprint(err); !strings.Contains(message, `node "fc"`) || !strings.Contains(message, want) {
				t.Errorf("%s: got %v, want %q", name, err, want)
			}
		}
	}
}

// Version 1 of the device format implied a unit's carriers and the depth of its post-processing.
func TestTheDeviceInAnOldArtifactIsMigrated(t *testing.T) {
	got, want := must(program.Load("testdata/0.1/f16.npu")).Device, must(devices.Get("testdata/0.2/v2-npu3720.device.yaml"))
	if got.FormatVersion != want.FormatVersion || got.Digest() != want.Digest() {
		t.Errorf("got\n%v\nwant\n%v", got, want)
	}
}

// kept returns the matching files of all releases, oldest first.
func kept(t *testing.T, pattern string) []string {
	paths := must(filepath.Glob(filepath.Join("testdata", "*", pattern)))
	if len(paths) == 0 {
		t.Fatalf("no %s is kept", pattern)
	}
	return paths
}

// columns reads a CSV file by its headings.
func columns(path string) map[string][]string {
	rows, byHeading := must(csv.NewReader(bytes.NewReader(must(os.ReadFile(path)))).ReadAll()), map[string][]string{}
	for _, row := range rows[1:] {
		for i, heading := range rows[0] {
			byHeading[heading] = append(byHeading[heading], row[i])
		}
	}
	return byHeading
}

func input() npu.Feed { return must(models.ReadArrays("input.npz")) }

func sameOutputs(t *testing.T, name string, got npu.Feed) {
	t.Helper()
	for output, want := range must(models.ReadArrays(name + wantSuffix)) {
		// The order of a float sum may differ between releases, and with it the last bit.
		if c := ref.Compare(got[output], want); !c.Identical && !(c.SQNR > 125) {
			t.Errorf("output %s has changed:\n%v", output, c)
		}
	}
}

// keepsAll requires a document that was read and written again to hold all that it did. It may gain keys.
func keepsAll(t *testing.T, unmarshal func([]byte, any) error, before, after []byte) {
	t.Helper()
	var was, is map[string]any
	check(unmarshal(before, &was))
	check(unmarshal(after, &is))
	delete(was, "format_version")
	var compare func(path string, was, is any)
	compare = func(path string, was, is any) {
		switch was := was.(type) {
		case map[string]any:
			is, _ := is.(map[string]any)
			for key := range was {
				compare(path+"."+key, was[key], is[key])
			}
			return
		case []any:
			if is, _ := is.([]any); len(is) == len(was) {
				for i := range was {
					compare(fmt.Sprint(path, ".", i), was[i], is[i])
				}
				return
			}
		}
		if !reflect.DeepEqual(was, is) {
			t.Errorf("%s was %v, and is now %v", path, was, is)
		}
	}
	compare("", was, is)
}
