package devices

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func TestVersion1GetsWhatItImplied(t *testing.T) {
	kept, err := os.ReadFile("../../test/compat/testdata/0.2/v2-npu3720.device.yaml")
	if err != nil {
		t.Fatal(err)
	}
	want, err := Parse("kept", kept)
	if err != nil {
		t.Fatal(err)
	}
	old := regexp.MustCompile(`(?m)^ *(max_post_steps:|carriers:|- name:|op:|in:|out:).*\n`).ReplaceAllString(string(kept), "")
	old = strings.Replace(old, "format_version: 2", "format_version: 1", 1)
	if got, err := Parse("old", []byte(old)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\n%v", err, got)
	}
	// This is the digest that version 1 gave these figures.
	for digest, holds := range map[string]bool{"d5a18136751a": true, "0123456789ab": false} {
		d, err := Parse("old", []byte(strings.Replace(old, "validation:\n", "validation:\n  digest: "+digest+"\n", 1)))
		if err != nil || (d.Validated() == want.Validation.Summary) != holds {
			t.Errorf("with the digest %s: %v\n%v", digest, err, d)
		}
	}
}

func TestRoutesThatPickNeedVersion5(t *testing.T) {
	old := strings.Replace(source(t, "ascend-a2"), "format_version: 6", "format_version: 4", 1)
	for key, text := range map[string]string{"atomic": old, "index_cycles": strings.ReplaceAll(old, ", atomic: [i8, i16, i32, f16, bf16, f32]", "")} {
		if _, err := Parse("my.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), key+": needs `format_version: 5`") {
			t.Errorf("%s: error = %v", key, err)
		}
	}
}

func TestFaultsOfCarriersAndPostProcessing(t *testing.T) {
	good := source(t, "npu3720")
	for _, c := range []struct{ old, faulty, want string }{
		{"format_version: 5", "format_version: 4", "carriers.6.broadcast: needs `format_version: 5`"},
		{"format_version: 5", "format_version: 3", "write_latency: needs `format_version: 4`"},
		{"max_post_steps: 8", "max_post_steps: -1", "max_post_steps: must be between 0"},
		{"name: Abs, ", "", "carriers.0.name: is missing"},
		{"op: Abs", "op: Asb", `carriers.0.op: "Asb" is no element-wise operator of one operand; did you mean "Abs"?`},
		{"op: Abs", "op: Add", `carriers.0.op: "Add" is no element-wise operator of one operand`},
		{"op: Max", "op: Abs", `carriers.4.op: "Abs" is no element-wise operator of two operands`},
		{"in: [f16]", "in: []", "carriers.0.in: must list the type"},
		{"broadcast: row", "broadcast: column", `carriers.6.broadcast: must be row or scalar, not "column"`},
		{"out: f16", "out: f16, broadcast: row", "carriers.0.broadcast: needs two operands"},
		{", out: f16", "", "carriers.0.out: is missing"},
	} {
		if _, err := Parse("my.yaml", []byte(strings.Replace(good, c.old, c.faulty, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: error = %v, want %q", c.faulty, err, c.want)
		}
	}
}

func TestFormerFlagsAreLifetimes(t *testing.T) {
	const path = "memories.gemm_fifo."
	now, want := source(t, "pccx-v002"), get(t, "pccx-v002")
	old := strings.NewReplacer("lifetime: instruction", "FIFO: true", "format_version: 4", "format_version: 3").Replace(now)
	if got, err := Parse("old", []byte(old)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\n%v", err, got)
	}
	// This is the digest that version 3 gave the kept file.
	if got := get(t, "../../test/compat/testdata/0.1/pccx-v002.device.yaml").Digest(); got != "878199ee7f3f" {
		t.Errorf("the digest is now %s", got)
	}
	for _, step := range []struct {
		key, value string
		want       Lifetime
	}{{"tiles_only", "false", OneInstruction}, {"fifo", "false", ""}, {"tiles_only", "true", OneCall}, {"fifo", "true", OneInstruction}} {
		err := want.Set(path+step.key, step.value)
		if text, _ := want.Field(path + step.key); err != nil || text != step.value || want.Memories["gemm_fifo"].Lifetime != step.want {
			t.Errorf("%v gives %q and %v", step, want.Memories["gemm_fifo"].Lifetime, err)
		}
	}
	if _, err := Parse("old", []byte(strings.Replace(old, "FIFO: true", "fifo: 3", 1))); err == nil || !strings.Contains(err.Error(), "fifo: expected true or false") {
		t.Errorf("a number gives %v", err)
	}
}
