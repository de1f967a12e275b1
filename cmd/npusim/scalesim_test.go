package main

import (
	"os"
	"strings"
	"testing"
)

func TestScaleSim(t *testing.T) {
	config := must(os.ReadFile("../../examples/scalesim/array.cfg"))
	t.Chdir(t.TempDir())
	write(t, "a.cfg", config)
	write(t, "sparse.cfg", []byte(strings.Replace(string(config), "SparsitySupport: false", "SparsitySupport: true\nOptimizedMapping: true", 1)))
	write(t, "t.csv", []byte("\ufeffLayer, M, N, K,\r\nfc, 32, 32, 32,\r\n"))
	for line, want := range map[string]string{
		"-c sparse.cfg -t t.csv":    "OptimizedMapping",
		"-c a.cfg -t t.csv -i conv": "t.csv: line 2",
		"-c a.cfg -t t.csv -i mnk":  "conv or gemm",
		"-c a.cfg -t t.csv -s Y":    "traces",
		"-c a.cfg":                  "--topology",
	} {
		if _, stderr, status := npusim(t, "scalesim -p out "+line); status == 0 || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, %s", line, status, stderr)
		}
	}
	if _, err := os.Stat("out"); err == nil {
		t.Error("a refused run left a folder")
	}
	succeed(t, "scalesim -c a.cfg -t t.csv -i gemm -p out/deep -s N -l unused.csv")
	if report := string(must(os.ReadFile("out/deep/example/COMPUTE_REPORT.csv"))); !strings.Contains(report, ", 125, 0, 25.6, 100.0, ") {
		t.Error(report)
	}
}
