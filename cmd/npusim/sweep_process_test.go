//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"npulab/test/testenv"
)

const longSweep = "sweep --spec kws.yaml --boards xc7z020,xczu7ev --systolic 4,8,16,32 --quant w8a8 --set clock_mhz=100,200,300"

func recordedPoints(dir string) (n int) {
	for _, log := range must(filepath.Glob(dir + "/points/*")) {
		n += strings.Count(read(log), "}\n")
	}
	return n
}

func TestKilledOrShardedSweepsGiveTheSameCSV(t *testing.T) {
	spotterWorkspace(t)
	succeed(t, longSweep+" --out whole")
	want := read("whole/results.csv")

	t.Run("killed", func(t *testing.T) {
		cmd := process(t, longSweep+" --out killed")
		cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		for start := time.Now(); recordedPoints("killed") < 3 && time.Since(start) < time.Minute; {
			time.Sleep(2 * time.Millisecond)
		}
		_, _ = cmd.Process.Kill(), cmd.Wait()
		t.Logf("killed after %d points", recordedPoints("killed"))
		if succeed(t, longSweep+" --out killed"); read("killed/results.csv") != want || recordedPoints("killed") != 24 {
			t.Errorf("%d points were timed, giving\n%s", recordedPoints("killed"), read("killed/results.csv"))
		}
	})

	t.Run("GNU parallel", func(t *testing.T) {
		if out, _ := exec.Command("parallel", "--version").Output(); !strings.Contains(string(out), "GNU parallel") {
			testenv.Missing(t, "GNU parallel is not installed")
		}
		cmd := exec.CommandContext(t.Context(), "parallel", append([]string{must(os.Executable())}, strings.Fields(longSweep+" --shard {}/3 --out shards ::: 1 2 3")...)...)
		cmd.Env = process(t, "").Env
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		if succeed(t, "sweep merge shards"); read("shards/results.csv") != want || read("shards/pareto.png") != read("whole/pareto.png") {
			t.Errorf("got\n%s\nwant\n%s", read("shards/results.csv"), want)
		}
	})
}
