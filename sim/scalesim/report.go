package scalesim

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/readable"
	"npulab/internal/table"
)

// Report has a row for each layer. All of its figures are simulated.
type Report struct {
	Config Config
	Rows   []Row
}

// Row is a layer's figures, as SCALE-Sim defines them.
type Row struct {
	Name string
	MACs int64
	// TotalCycles includes StallCycles. CyclesWithPrefetch runs from the first DRAM read to the last write.
	TotalCycles, StallCycles, CyclesWithPrefetch int64
	// In percent: the share of the array's MAC slots that is used over the whole run,
	// while it streams, and over the run with no stalls.
	OverallUtil, MappingEfficiency, ComputeUtil float64
	// SRAM and DRAM are the traffic of the ifmap, the filter and the ofmap.
	SRAM, DRAM [3]Access
}

// Access is the first and the last cycle of some traffic, and its amount. The array starts at cycle 0.
type Access struct{ Start, Stop, Words int64 }

var reports = []struct {
	file, header string
	cells        func(*Row) []any
}{
	{
		"COMPUTE_REPORT.csv",
		"Total Cycles (incl. prefetch), Total Cycles, Stall Cycles, Overall Util %, Mapping Efficiency %, Compute Util %",
		func(r *Row) []any {
			return []any{r.CyclesWithPrefetch, r.TotalCycles, r.StallCycles, r.OverallUtil, r.MappingEfficiency, r.ComputeUtil}
		},
	},
	{
		"BANDWIDTH_REPORT.csv",
		"Avg IFMAP SRAM BW, Avg FILTER SRAM BW, Avg OFMAP SRAM BW, Avg IFMAP DRAM BW, Avg FILTER DRAM BW, Avg OFMAP DRAM BW",
		func(r *Row) (cells []any) {
			for _, a := range r.SRAM {
				cells = append(cells, float64(a.Words)/float64(max(r.TotalCycles, 1)))
			}
			for _, a := range r.DRAM {
				cells = append(cells, float64(a.Words)/float64(a.Stop-a.Start+1))
			}
			return cells
		},
	},
	{
		"DETAILED_ACCESS_REPORT.csv",
		accessHeader("SRAM") + ", " + accessHeader("DRAM"),
		func(r *Row) (cells []any) {
			for _, a := range append(r.SRAM[:], r.DRAM[:]...) {
				cells = append(cells, float64(a.Start), float64(a.Stop), a.Words)
			}
			return cells
		},
	},
}

func accessHeader(memory string) string {
	const three = "%[1]s %[2]s Start Cycle, %[1]s %[2]s Stop Cycle, %[1]s %[2]s %[3]s"
	return fmt.Sprintf(three, memory, "IFMAP", "Reads") + ", " + fmt.Sprintf(three, memory, "Filter", "Reads") + ", " + fmt.Sprintf(three, memory, "OFMAP", "Writes")
}

// Write writes SCALE-Sim's three reports into the folder dir/RunName, which it makes if need be.
func (r *Report) Write(dir string) error {
	if !isFolderName(r.Config.RunName) {
		return fmt.Errorf("the config's RunName must be a folder's name, not %q", r.Config.RunName)
	}
	dir = filepath.Join(dir, r.Config.RunName)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("cannot make the folder for the reports: %w", err)
	}
	const format = "SCALE-Sim report"
	for _, report := range reports {
		if err := fileio.Check(filepath.Join(dir, report.file), format); err != nil {
			return err
		}
	}
	for _, report := range reports {
		text := fmt.Appendf(nil, "LayerID, %s,\n", report.header)
		for id := range r.Rows {
			text = strconv.AppendInt(text, int64(id), 10)
			for _, cell := range report.cells(&r.Rows[id]) {
				text = fmt.Appendf(text, ", %s", asPython(cell))
			}
			text = append(text, ",\n"...)
		}
		if err := fileio.WriteBytes(filepath.Join(dir, report.file), format, text); err != nil {
			return err
		}
	}
	return nil
}

// asPython prints a float in full, and with a point even if it is whole.
func asPython(cell any) string {
	v, ok := cell.(float64)
	if !ok {
		return fmt.Sprint(cell)
	}
	text := strconv.FormatFloat(v, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func (r *Report) table() table.Table {
	t := table.New("", ">id", "layer", ">cycles", ">stalls", ">utilization", ">mapping", ">SRAM reads", ">DRAM words")
	var cycles, stalls int64
	for id, row := range r.Rows {
		cycles, stalls = cycles+row.TotalCycles, stalls+row.StallCycles
		t.Add(strconv.Itoa(id), readable.Name(row.Name, 40), readable.Count(row.TotalCycles), readable.Count(row.StallCycles),
			readable.Percent(row.OverallUtil, 100), readable.Percent(row.MappingEfficiency, 100),
			readable.Count(row.SRAM[ifmap].Words+row.SRAM[filter].Words), readable.Count(row.DRAM[ifmap].Words+row.DRAM[filter].Words+row.DRAM[ofmap].Words))
	}
	t.Title = fmt.Sprintf("%s on a %dx%d %s array: %s simulated cycles, of which %s are stalls",
		readable.Plural(int64(len(r.Rows)), "layer"), r.Config.Rows, r.Config.Cols, r.Config.Dataflow, readable.Count(cycles), readable.Count(stalls))
	t.Shorten("layers", "COMPUTE_REPORT.csv")
	return t
}

// String gives the total, and a line for each layer.
func (r *Report) String() string { return table.Text(r.table()) }

// MIMEBundle shows the report as a table in a notebook.
func (r *Report) MIMEBundle() (map[string][]byte, error) { return table.Bundle(r.table()), nil }
