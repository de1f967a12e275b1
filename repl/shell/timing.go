package shell

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"npulab/internal/progress"
	"npulab/repl/output"
)

const (
	timeitRuns    = 7
	timeitRunTime = 100 * time.Millisecond // at least
	timeitLoops   = 1e9                    // at most, for code that leaves the loop
)

var timeitFlag = regexp.MustCompile(`^-([nr]) ?([0-9]{1,9})(\s+|$)`)

// timed returns the cell that a timing magic is about.
func (c call) timed() (Cell, error) {
	cell := c.Cell
	cell.Code, cell.Replace = c.args, nil
	if c.body != "" {
		cell.Code, cell.Line = c.body, c.Line+1
	}
	if strings.TrimSpace(cell.Code) == "" || c.body != "" && c.args != "" {
		return cell, errUsage
	}
	return cell, nil
}

func timeOnce(ctx context.Context, c call) (output.Bundle, error) {
	cell, err := c.timed()
	if err != nil {
		return nil, err
	}
	start, startCPU := time.Now(), processorTime()
	result, err := c.shell.run(ctx, cell)
	if err == nil {
		c.printf("Wall time: %s, CPU time: %s\n",
			formatSeconds(time.Since(start).Seconds()), formatSeconds((processorTime() - startCPU).Seconds()))
	}
	return result, err
}

func timeMany(ctx context.Context, c call) (output.Bundle, error) {
	counts := map[string]int{"r": timeitRuns}
	for flag := timeitFlag.FindStringSubmatch(c.args); flag != nil; flag = timeitFlag.FindStringSubmatch(c.args) {
		counts[flag[1]], _ = strconv.Atoi(flag[2])
		c.args = c.args[len(flag[0]):]
	}
	cell, err := c.timed()
	loops, runs := counts["n"], counts["r"]
	if err != nil || runs == 0 {
		return nil, errUsage
	}
	task := progress.Start(ctx, "%timeit", runs)
	defer task.Done()

	repeat, err := c.shell.looper(ctx, cell)
	if err != nil {
		return nil, err
	}
	for try := 1; loops == 0; try *= 10 {
		elapsed, err := repeat(try)
		if err != nil {
			return nil, err
		}
		if elapsed >= timeitRunTime || try == timeitLoops {
			loops = try
		}
	}
	var times []float64
	for range runs {
		elapsed, err := repeat(loops)
		if err != nil {
			return nil, err
		}
		times = append(times, elapsed.Seconds()/float64(loops))
		task.Add(1)
	}
	task.Done()
	mean, deviation := stat.PopMeanStdDev(times, nil)
	c.printf("%s ± %s per loop (mean ± std. dev. of %s, %s each)\n",
		formatSeconds(mean), formatSeconds(deviation), plural(runs, "run"), plural(loops, "loop"))
	return nil, nil
}

func formatSeconds(seconds float64) string {
	unit := "s"
	for _, smaller := range []string{"ms", "µs", "ns"} {
		if seconds >= 0.9995 {
			break
		}
		seconds, unit = seconds*1000, smaller
	}
	if seconds >= 999.5 || seconds < 0.001 {
		return fmt.Sprintf("%.0f %s", seconds, unit)
	}
	return fmt.Sprintf("%.3g %s", seconds, unit)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
