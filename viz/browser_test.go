package viz_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"npulab/npu/timing"
	"npulab/sim"
	"npulab/test/testenv"
	"npulab/viz"
)

// longRun has two billion instructions. In each 1,000 cycles after the launch's 400, "load" works
// for 300 while the array waits, and then the array works. The repeats nest.
func longRun() *sim.Profile {
	p := viz.Sample(0, 0)
	p.Model, p.Units[0].Name = "<script>", "<b>load"
	p.Ops = append(p.Ops, sim.OpProfile{Name: "<script>alert(1)</script>", Type: "=1+1", Cycles: 1e12, MACs: 1, Bound: "compute"})
	p.TotalCycles += 1e12
	p.Timeline.Entries = []timing.Entry{
		{Span: timing.Span{Start: 400, End: 700}},
		{Span: timing.Span{Lane: 1, Start: 400, End: 700, Stalled: true}},
		{Span: timing.Span{Lane: 1, Start: 700, End: 1400}},
		{Repeat: &timing.Repeat{End: 3, Times: 999, Period: 1e3}},
		{Repeat: &timing.Repeat{End: 4, Times: 999_999, Period: 1e6}},
	}
	return p
}

// erraticRun never repeats itself. Its first unit is busy for half of the time.
func erraticRun() *sim.Profile {
	p, random := viz.Sample(0, 0), rand.New(rand.NewPCG(1, 2))
	for range 60_000 {
		start, length := timing.Cycles(p.TotalCycles), timing.Cycles(1+random.IntN(1<<30))
		p.Timeline.Entries = append(p.Timeline.Entries, timing.Entry{Span: timing.Span{Start: start, End: start + length}})
		p.TotalCycles += 2 * int64(length)
	}
	p.Ops[0].Cycles = p.TotalCycles
	return p
}

func TestTimelineInABrowser(t *testing.T) {
	dir := t.TempDir()
	for name, p := range map[string]*sim.Profile{"long": longRun(), "erratic": erraticRun()} {
		plot, size := viz.Timeline(p), 0
		bundle := must(plot.MIMEBundle())
		for _, form := range bundle {
			size += len(form)
		}
		if t.Logf("%s: %d bytes", name, size); size > 500e3 {
			t.Errorf("the %s run takes %d bytes", name, size)
		}
		saved := must(viz.EncodeHTML(plot))
		if !bytes.Contains(saved, bundle["text/html"]) {
			t.Errorf("the %s run differs from one drawing to the next", name)
		}
		for file, page := range map[string][]byte{name + "-saved.html": saved, name + "-exported.html": []byte(exported(bundle["text/html"]))} {
			if err := os.WriteFile(filepath.Join(dir, file), page, 0o666); err != nil {
				t.Fatal(err)
			}
		}
	}
	t.Run("chromium", func(t *testing.T) {
		run := exec.Command(testenv.Python(t, "playwright"), "-", testenv.Chromium(t), dir)
		run.Stdin = bytes.NewReader(must(os.ReadFile(filepath.Join("testdata", "browse_timeline.py"))))
		if out, err := run.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
	})
}
