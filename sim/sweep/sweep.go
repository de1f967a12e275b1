// Package sweep times one model on many designs: boards, array sizes,
// quantization schemes and any field of a device. [Run] finds the Pareto front of
// latency, area and energy; [Compare] keeps the whole profile of each of a few designs.
// [RunLanguageModel] is Run in tokens a second and energy a token. [LeastMemory] finds the smallest size of a memory that works.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/progress"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/sim"
	"npulab/sim/llm"
)

// Option changes how [Run] and [Compare] work.
type Option func(*settings)

type settings struct {
	ctx           context.Context
	shard, shards int
	dir           string
	quantOptions  []quant.Option
	compileWith   []compiler.Option
	data          npu.Feed
	scoreWith     []quant.Option
	objectives    []string
	timeWith      []llm.Option
}

// WithContext stops the work when ctx ends.
func WithContext(ctx context.Context) Option { return func(s *settings) { s.ctx = ctx } }

// Shard makes [Run] time only every nth point, starting at the ith. Both count from 1.
func Shard(i, n int) Option { return func(s *settings) { s.shard, s.shards = i, n } }

// KeepIn makes [Run] record each point in a folder as it ends, and skip those
// that the same sweep has recorded there before. [Merge] reads such folders.
func KeepIn(dir string) Option { return func(s *settings) { s.dir = dir } }

// QuantizeWith gives the options for each scheme that quantizes. Of them, [quant.Sparse] also serves [quant.None].
func QuantizeWith(opts ...quant.Option) Option {
	return func(s *settings) { s.quantOptions = append(s.quantOptions, opts...) }
}

// CompileWith gives the options for each compilation. If they add a pass, whose code
// cannot be compared, then [KeepIn] skips no point and takes no [Shard].
func CompileWith(opts ...compiler.Option) Option {
	return func(s *settings) { s.compileWith = append(s.compileWith, opts...) }
}

// Accuracy makes [Run] score each scheme on data, as [quant.Accuracy] does.
func Accuracy(data npu.Feed, opts ...quant.Option) Option {
	return func(s *settings) { s.data, s.scoreWith = data, opts }
}

// job is what all points share.
type job struct {
	settings
	*grid
	graphs []*npu.Graph // by scheme
	// options is equal for sweeps that work alike on their graphs, unless they are incomparable.
	options      string
	incomparable bool
}

// configure takes a workload only for a language model.
func configure(space Space, workload *Workload, opts []Option) (_ *job, err error) {
	j := &job{settings: settings{ctx: context.Background(), shard: 1, shards: 1}}
	lists.Configure(&j.settings, opts)
	if j.shard < 1 || j.shard > j.shards {
		return nil, fmt.Errorf("there is no shard %d of %d; shards count from 1", j.shard, j.shards)
	}
	if j.objectives, err = parseObjectives(j.objectives, j.data != nil, workload != nil); err != nil {
		return nil, err
	}
	if workload == nil && len(space.Batches)+len(j.timeWith) > 0 {
		return nil, errors.New("only RunLanguageModel takes Batches and TimeWith; a graph has its batch in its inputs' shapes")
	}
	j.grid, err = newGrid(space)
	return j, err
}

func newJob(g *npu.Graph, space Space, opts []Option) (*job, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	j, err := configure(space, nil, opts)
	if err != nil {
		return nil, err
	}
	options, complete := compiler.Fingerprint(j.compileWith...)
	j.options, j.incomparable = options, !complete
	recipe := append(slices.Clone(j.quantOptions), quant.WithContext(j.ctx))
	if j.data == nil {
		recipe = append(recipe, quant.ForTiming())
	}
	for _, scheme := range j.schemes {
		var quantized *npu.Graph
		if scheme == quant.None {
			quantized, err = quant.Prune(g, recipe...)
		} else {
			quantized, err = quant.Quantize(g, scheme, recipe...)
		}
		if err != nil {
			return nil, fmt.Errorf("quantizing as %v: %w", scheme, err)
		}
		j.graphs = append(j.graphs, quantized)
	}
	return j, nil
}

// design builds a device. If that fails, it still returns the board.
func (j *job) design(c choice) (*devices.Device, error) {
	d, err := j.device(c)
	if err != nil {
		d.Validation = nil // It is not the design that was asked for.
	}
	return d, err
}

// time returns a design's device, and its profile or why it has none.
func (j *job) time(c choice) (*devices.Device, *sim.Profile, error) {
	d, err := j.design(c)
	if err != nil {
		return d, nil, err
	}
	profile, err := j.timeOn(j.graphs[c.scheme], d)
	return d, profile, err
}

func (j *job) timeOn(g *npu.Graph, d *devices.Device) (*sim.Profile, error) {
	p, err := compiler.Compile(g, d, append(slices.Clip(j.compileWith), compiler.WithContext(j.ctx), compiler.AllowOverflow())...)
	if err != nil {
		return nil, err
	}
	return sim.Time(p, sim.WithContext(j.ctx), sim.JustCompiled())
}

// each calls visit for 0 up to n on all cores, until one fails.
func (j *job) each(n, alreadyDone int, visit func(i int) error) error {
	task := progress.Start(j.ctx, "sweep", alreadyDone+n)
	defer task.Done()
	task.Add(alreadyDone)
	ctx, stop := context.WithCancelCause(j.ctx)
	defer stop(nil)
	simd.Each(ctx, n, math.MaxInt32, func(i int) {
		if err := visit(i); err != nil {
			stop(err)
		}
		task.Add(1)
	})
	return cmp.Or(j.ctx.Err(), context.Cause(ctx))
}

// Run times g on every design of the space, on all cores. A design that does not
// fit, or that refuses the model, is a point with the reason. The results do not
// depend on the number of cores, on shards or on interruptions.
func Run(g *npu.Graph, space Space, opts ...Option) (*Results, error) {
	j, err := newJob(g, space, opts)
	if err != nil {
		return nil, err
	}
	r := j.newResults()
	r.Model = g.Name()
	scores, err := j.score(g, r)
	if err != nil {
		return nil, err
	}
	return j.run(r, scores, func(c choice, p *Point) {
		p.Accuracy = scores[c.scheme]
		p.fill(j.time(c))
	})
}

func (j *job) newResults() *Results {
	r := &Results{FormatVersion: formatVersion, Total: j.size, Fields: []string{}, RankedBy: j.objectives, Points: []Point{}}
	for _, f := range j.fields {
		r.Fields = append(r.Fields, f.Path)
	}
	return r
}

// run measures the shard's points that are not yet in the folder, and ranks them all.
func (j *job) run(r *Results, scores []*float64, measure func(choice, *Point)) (*Results, error) {
	log, err := j.openJournal(r, scores)
	if err != nil {
		return nil, err
	}
	var missing []int
	for index := j.shard; index <= j.size; index += min(j.shards, j.size) {
		point, done := log.points[index]
		if !done {
			point.Index, missing = index, append(missing, len(r.Points))
		}
		r.Points = append(r.Points, point)
	}
	err = j.each(len(missing), len(r.Points)-len(missing), func(i int) error {
		point := &r.Points[missing[i]]
		c := j.at(point.Index)
		*point = Point{Design: c.Design}
		measure(c, point)
		if err := j.ctx.Err(); err != nil {
			return err // an interruption is no refusal
		}
		return log.add(point)
	})
	if err := errors.Join(err, log.close()); err != nil {
		return nil, err
	}
	if err := r.Rank(r.RankedBy...); err != nil {
		return nil, err
	}
	return r, nil
}

// score returns each scheme's accuracy, or nil where no data were given, and notes in r what it means.
func (j *job) score(g *npu.Graph, r *Results) ([]*float64, error) {
	scores := make([]*float64, len(j.graphs))
	for i := 0; i < len(scores) && j.data != nil; i++ {
		score, err := quant.Accuracy(j.graphs[i], g, j.data, append(slices.Clip(j.scoreWith), quant.WithContext(j.ctx))...)
		if err != nil {
			return nil, fmt.Errorf("scoring %v: %w", j.schemes[i], err)
		}
		scores[i], r.AccuracyIs = new(score.Value()), score.Meaning()
	}
	return scores, nil
}

func (p *Point) fill(d *devices.Device, profile *sim.Profile, refusal error) {
	if refusal != nil {
		p.Reason, p.ExpectedError = refusal.Error(), sim.ErrorOf(d)
		p.setArea(d.Area())
		return
	}
	p.setArea(profile.Area)
	p.Fits, p.Reason, p.ExpectedError = profile.Fits, whyNot(profile), profile.ExpectedError
	p.Cost = &Cost{
		TotalCycles: profile.TotalCycles, LatencyMS: tidy(profile.LatencyMS), EnergyMJ: tidy(profile.EnergyMJ), PowerW: tidy(profile.PowerW()),
		GlobalBytes: profile.GlobalBytes, DRAMBytes: profile.DRAMBytes, ComputeType: profile.ComputeType, Quantization: profile.Quantization,
	}
}

func (p *Point) setArea(a *devices.Area) {
	if a == nil {
		return
	}
	if p.Resources = new(a.Used); a.MM2 > 0 { // A chip may count its resources, and give no silicon for them.
		p.AreaMM2 = new(tidy(a.MM2))
	}
}

// tidy drops the noise of summing, which would put one of two equal designs ahead.
func tidy(v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 12, 64), 64)
	return rounded
}

func whyNot(p *sim.Profile) string {
	return strings.Join(lists.Map(p.Shortages, sim.Shortage.String), "; ")
}
