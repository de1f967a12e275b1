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
	for _, part := range []any{Device{}, Group{}, Memory{}, Unit{}, Route{}, Matrix{}, MatrixType{}, Vector{}, Host{}, Cache{}, Fractal{}, SIMT{}, KernelRates{}, Carrier{}} {
		keys := Names()
		for field := range reflect.TypeOf(part).Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			keys = append(keys, key)
		}
		for _, key := range keys {
			if !strings.Contains(manual, "`"+key+"`") {
				t.Errorf("the manual does not mention %q", key)
			}
		}
	}
}
