package devices

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestTheManualCoversTheFormat(t *testing.T) {
	text, err := os.ReadFile("../../docs/devices.md")
	if err != nil {
		t.Fatal(err)
	}
	manual := string(text)
	_, example, _ := strings.Cut(manual, "```yaml")
	example, _, _ = strings.Cut(example, "```")
	if _, err := Parse("devices.md", []byte(example)); err != nil {
		t.Error(err)
	}
	for _, part := range []any{Device{}, Group{}, Memory{}, Unit{}, Route{}, Matrix{}, MatrixType{}, Vector{}, Host{}} {
		_, keys := fieldType(reflect.TypeOf(part), "")
		for _, key := range append(keys, Names()...) {
			if !strings.Contains(manual, "`"+key+"`") {
				t.Errorf("the manual does not mention %q", key)
			}
		}
	}
}
