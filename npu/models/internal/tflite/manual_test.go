package tflite_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"npulab/npu/models/internal/tflite"
	"npulab/test/testenv"
)

func TestTheManualListsTheOperators(t *testing.T) {
	_, section, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(testenv.Root(t), "docs", "tflite.md")))), "## Operators\n\n")
	table, _, _ := strings.Cut(section, "\n\n")
	listed := regexp.MustCompile(`\b[A-Z]\w+`).FindAllString(table, -1)
	if slices.Sort(listed); !slices.Equal(listed, tflite.Operators()) {
		t.Errorf("docs/tflite.md lists\n%v\nbut the reader has\n%v", listed, tflite.Operators())
	}
}
