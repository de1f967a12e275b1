package sim_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/testenv"
)

// timeAt returns for how many picoseconds each signal of a waveform has each value.
func timeAt(vcd string) (spent map[[2]string]int64, end int64) {
	spent = map[[2]string]int64{}
	names, values, scope := map[string]string{}, map[string]string{}, ""
	for line := range strings.Lines(vcd) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || line[0] == '\t':
		case words[0] == "$scope":
			scope = words[2]
		case words[0] == "$var":
			names[words[3]] = scope + "." + words[4]
		case line[0] == '#':
			now := must(strconv.ParseInt(words[0][1:], 10, 64))
			for code, value := range values {
				spent[[2]string{names[code], value}] += now - end
			}
			end = now
		case line[0] == 'b':
			values[words[1]] = strings.TrimLeft(words[0][1:], "0")
		case line[0] != '$':
			values[words[0][1:]] = line[:1]
		}
	}
	return spent, end
}

func TestVCDAddsUpToTheProfile(t *testing.T) {
	g := npu.NewGraph("net $end")
	g.Output("y", npu.Softmax(npu.MatMul(g.Input("x", npu.F32, 900, 700), g.Const("w", ref.Randn(1, 700, 200))), -1))
	p := must(sim.Time(must(compiler.Compile(g, must(devices.Get("systolic"))))))
	path := filepath.Join(t.TempDir(), "timeline.vcd")
	if err := p.SaveVCD(path); err != nil {
		t.Fatal(err)
	}
	agrees := func(t *testing.T, vcd []byte) {
		spent, end := timeAt(string(vcd))
		period, stalls := int64(1e6/p.ClockMHz), int64(0)
		if end != p.TotalCycles*period {
			t.Errorf("it ends at %d ps, after %d cycles", end, p.TotalCycles)
		}
		for i, u := range p.Units {
			scope := "u" + strconv.Itoa(i) + "_" + u.Name
			if busy, stalled := spent[[2]string{scope + ".busy", "1"}], spent[[2]string{scope + ".stalled", "1"}]; busy != u.BusyCycles*period || stalled != u.StallCycles*period {
				t.Errorf("%s is busy for %d ps and stalled for %d, and has %d and %d cycles", u.Name, busy, stalled, u.BusyCycles, u.StallCycles)
			}
			stalls += u.StallCycles
		}
		for i, op := range p.Ops {
			if got := spent[[2]string{"npu.operator", strings.TrimLeft(strconv.FormatInt(int64(i), 2), "0")}]; got != op.Cycles*period {
				t.Errorf("%s takes %d ps, and %d cycles", op.Name, got, op.Cycles)
			}
		}
		if stalls == 0 || len(p.Ops) < 2 {
			t.Error("the run is too simple")
		}
	}
	agrees(t, must(os.ReadFile(path)))
	t.Run("as GTKWave reads it", func(t *testing.T) {
		if _, err := exec.LookPath("vcd2fst"); err != nil {
			testenv.Missing(t, "%v", err)
		}
		if out, err := exec.Command("vcd2fst", path, path+".fst").CombinedOutput(); err != nil || len(out) > 0 {
			t.Fatalf("%v: %s", err, out)
		}
		agrees(t, must(exec.Command("fst2vcd", path+".fst").Output()))
	})
}
