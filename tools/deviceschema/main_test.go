package main

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"npulab/npu/devices"
	"npulab/test/testenv"
)

const judge = `
import json, sys, jsonschema, yaml
job = json.load(sys.stdin)
jsonschema.Draft202012Validator.check_schema(job["schema"])
validator = jsonschema.Draft202012Validator(job["schema"])
print(json.dumps({name: "; ".join(e.message for e in validator.iter_errors(yaml.safe_load(text))) for name, text in job["files"].items()}))
`

func TestAValidatorAgreesWithTheParser(t *testing.T) {
	python := testenv.Python(t, "jsonschema", "yaml")
	files := map[string]string{}
	for _, name := range devices.Names() {
		d, err := devices.Get(name)
		if err != nil {
			t.Fatal(err)
		}
		files[name], _ = devices.Source(name)
		// PyYAML reads YAML 1.1, in which 5e-06 is text.
		files[name+" printed"] = regexp.MustCompile(`( \d)(e-\d)`).ReplaceAllString(d.String(), "$1.0$2")
	}
	for _, edit := range [][2]string{
		{"rows: 16", "row: 16"}, {"rows: 16", "rows: 1.5"}, {"rows: 16", "rows: -1"}, {"size: 1GiB", "size: 1 gig"},
		{"size: 1GiB", "size: 1 gib"}, {"size: 1GiB", "size: 1073741824"}, {"rate: 1GB/s", "rate: 1"}, {"rate: 1GB/s", "rate: 1GB"},
		{"rate: 1GB/s", "rate: 5 B / cycle"}, {"dataflow: os", "dataflow: rs"}, {"{a: i8, b: i8}", "{a: i8, b: int8}"},
		{"{a: i8, b: i8}", "{a: i8}"}, {"{dsp: 1,", "{dps: 1,"}, {"clock_mhz: 200", ""}, {"load_overlaps: false", ""}, {"lanes: 16", ""},
	} {
		if !strings.Contains(files["xc7z045"], edit[0]) {
			t.Fatalf("there is no %q to edit", edit[0])
		}
		files[edit[0]+" to "+edit[1]] = strings.Replace(files["xc7z045"], edit[0], edit[1], 1)
	}
	schema, err := deviceSchema()
	if err != nil {
		t.Fatal(err)
	}
	job, _ := json.Marshal(object{"schema": schema, "files": files})
	cmd := exec.CommandContext(t.Context(), python, "-c", judge)
	cmd.Stdin = bytes.NewReader(job)
	out, err := cmd.CombinedOutput()
	var faults map[string]string
	if err != nil || json.Unmarshal(out, &faults) != nil || len(faults) != len(files) {
		t.Fatalf("%v: %s", err, out)
	}
	for name, text := range files {
		if _, err := devices.Parse(name, []byte(text)); (err == nil) != (faults[name] == "") {
			t.Errorf("%s: the parser says %v, and the schema %q", name, err, faults[name])
		}
	}
}

func TestFieldsAreDescribed(t *testing.T) {
	schema, err := deviceSchema()
	if text, _ := json.Marshal(schema["properties"].(object)["launch_cycles"]); err != nil || !strings.Contains(string(text), "once for each run") {
		t.Errorf("got %s (%v)", text, err)
	}
}
