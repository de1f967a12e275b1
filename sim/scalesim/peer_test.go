package scalesim

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"npulab/test/testenv"
)

type peerResult struct {
	Rows       []struct{ Compute, Access []float64 }
	CPUSeconds float64 `json:"cpu_seconds"`
	PeakKiB    float64 `json:"peak_kib"`
}

// runPeer runs the real SCALE-Sim. It needs an old NumPy, so both lie in a folder of their own.
func runPeer(t testing.TB, dir, kind string) (result peerResult) {
	t.Helper()
	t.Setenv("PYTHONPATH", os.Getenv("NPULAB_SCALESIM"))
	python := testenv.Python(t, "scalesim.single_layer_sim")
	cmd := exec.Command(python, "testdata/peer.py", filepath.Join(dir, "config.cfg"), filepath.Join(dir, "topology.csv"), kind)
	var log strings.Builder
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &result)
	}
	if err != nil {
		t.Fatalf("SCALE-Sim: %v\n%s", err, log.String())
	}
	return result
}

func runFolder(dir, kind string) *Report {
	return must(Run(must(ReadConfig(filepath.Join(dir, "config.cfg"))), must(ReadTopology(filepath.Join(dir, "topology.csv"), kind))))
}

func agreeWithPeer(t testing.TB, report *Report, peer peerResult) {
	t.Helper()
	if len(peer.Rows) != len(report.Rows) {
		t.Fatalf("%d rows, and SCALE-Sim has %d", len(report.Rows), len(peer.Rows))
	}
	for i, theirs := range peer.Rows {
		ours := func(file int) (values []float64) {
			row := []string{""}
			for _, cell := range reports[file].cells(&report.Rows[i]) {
				row = append(row, asPython(cell))
			}
			return figures(row)
		}
		agree(t, fmt.Sprintf("%+v, layer %s", report.Config, report.Rows[i].Name), &report.Config, ours(0), ours(2), theirs.Compute, theirs.Access)
	}
}

func TestRandomCasesEqualSCALESims(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	template := string(must(os.ReadFile("../../examples/scalesim/array.cfg")))
	for i, dataflow := range []string{"ws", "os", "is", "ws", "os", "is"} {
		sparse := fmt.Sprintf("SparsitySupport: %v\nSparseRep: ellpack_block\nOptimizedMapping: false\nRandomNumberGeneratorSeed: 1", i >= 3)
		dir, topology := t.TempDir(), convHeader+"\n"
		config := strings.NewReplacer("Height: 32", fmt.Sprint("Height: ", 5+r.IntN(12)), "Width: 32", fmt.Sprint("Width: ", 5+r.IntN(12)),
			"kB: 64", "kB: 4", ": ws", ": "+dataflow, "SparsitySupport: false", sparse).Replace(template)
		for i := range 6 {
			l := randomLayer(r)
			topology += fmt.Sprintf("l%d, %d, %d, %d, %d, %d, %d, %d, %s,\n", i, l.Height, l.Width, l.FilterHeight, l.FilterWidth, l.Channels, l.Filters, l.Stride,
				[]string{"2:4", "1:4", "1:1", "3:8", "2:3", "4:4"}[i])
		}
		for name, text := range map[string]string{"config.cfg": config, "topology.csv": topology} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		agreeWithPeer(t, runFolder(dir, "conv"), runPeer(t, dir, "conv"))
	}
}

// BenchmarkResNet18 reads the files, simulates and writes the reports. The case "beside" also runs SCALE-Sim, which takes minutes.
func BenchmarkResNet18(b *testing.B) {
	dir, out := testenv.Data(b, "scalesim", "conv-resnet18-ws-32x32"), b.TempDir()
	run := func(b *testing.B) (report *Report) {
		b.ReportAllocs()
		for b.Loop() {
			report = runFolder(dir, "conv")
			if err := report.Write(out); err != nil {
				b.Fatal(err)
			}
		}
		return report
	}
	b.Run("alone", func(b *testing.B) { run(b) })
	b.Run("beside", func(b *testing.B) {
		peer := runPeer(b, dir, "conv")
		agreeWithPeer(b, run(b), peer)
		b.ReportMetric(peer.CPUSeconds, "peer-s")
		b.ReportMetric(peer.PeakKiB/1024, "peer-MiB")
		b.ReportMetric(peer.CPUSeconds/(b.Elapsed().Seconds()/float64(b.N)), "times-as-fast")
	})
}
