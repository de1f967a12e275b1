package sim_test

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/test/testenv"
)

// numbers reads a SCALE-Sim table, without its header and its first column.
func numbers(t *testing.T, path string) (rows [][]int) {
	t.Helper()
	reader := csv.NewReader(strings.NewReader(string(must(os.ReadFile(path)))))
	reader.FieldsPerRecord = -1
	for _, record := range must(reader.ReadAll())[1:] {
		var row []int
		for _, field := range record[1:4] {
			row = append(row, must(strconv.Atoi(strings.TrimSpace(field))))
		}
		rows = append(rows, row)
	}
	return rows
}

// SCALE-Sim's figure is the index of its last cycle, so ours is one more.
func TestArrayCyclesEqualSCALESim(t *testing.T) {
	rows, dataflows := 0, map[devices.Dataflow]bool{}
	for _, dir := range must(filepath.Glob(filepath.Join(testenv.Data(t, "scalesim"), "gemm-*"))) {
		config := must(os.ReadFile(filepath.Join(dir, "config.cfg")))
		setting := func(key string) string {
			return string(regexp.MustCompile(`(?i)` + key + `\s*[:=]\s*(\w+)`).FindSubmatch(config)[1])
		}
		d := must(devices.Get("systolic"))
		array := d.Units["array"].Matrix
		array.Rows, array.Cols = must(strconv.Atoi(setting("ArrayHeight"))), must(strconv.Atoi(setting("ArrayWidth")))
		array.Dataflow = devices.Dataflow(setting("Dataflow"))
		dataflows[array.Dataflow] = true

		report := numbers(t, filepath.Join(dir, "COMPUTE_REPORT.csv"))
		for i, row := range numbers(t, filepath.Join(dir, "topology.csv")) {
			rows++
			m, n, k, want := row[0], row[1], row[2], int64(report[i][1]-report[i][2]+1)
			for name, g := range map[string]*npu.Graph{
				"i8": matMul(npu.I8, m, n, k), "f16": matMul(npu.F16, m, n, k), "f32": matMul(npu.F32, m, n, k),
				"w8a8": must(quant.Quantize(matMul(npu.F32, m, n, k), quant.W8A8)),
			} {
				if got := unit(t, profile(t, g, d), "array").BusyCycles; got != want {
					t.Errorf("%s, M=%d N=%d K=%d, %s: %d busy cycles, want %d", filepath.Base(dir), m, n, k, name, got, want)
				}
			}
		}
	}
	if rows < 16 || len(dataflows) != 3 {
		t.Errorf("found only %d rows, in dataflows %v", rows, dataflows)
	}
}
