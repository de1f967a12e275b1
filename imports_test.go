package npulab_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestDependenciesPointOneWay(t *testing.T) {
	for packages, banned := range map[string][]string{
		"./npu/... ./sim/... ./viz/...": {"github.com/traefik/yaegi", "github.com/go-zeromq", "npulab/repl", "npulab/kernel"},
		"./npu/...":                     {"npulab/sim", "npulab/viz"},
		"./npu/ref":                     {"npulab/internal/layout", "npulab/npu/tile", "npulab/npu/devices"},
		"./sim ./npu/timing ./npu/tile": {"npulab/npu/compiler", "npulab/npu/ref"},
	} {
		out, err := exec.Command("go", append([]string{"list", "-deps"}, strings.Fields(packages)...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		for dependency := range strings.FieldsSeq(string(out)) {
			if slices.ContainsFunc(banned, func(prefix string) bool { return strings.HasPrefix(dependency, prefix) }) {
				t.Errorf("%s must not depend on %s", packages, dependency)
			}
		}
	}
}
