package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"npulab/internal/spell"
)

var (
	defaultObjectives = []string{"latency", "area", "energy"}
	// Only a language model has tokenObjectives.
	tokenObjectives        = []string{"tokens-per-s", "energy-per-token", "first-token"}
	defaultTokenObjectives = []string{"tokens-per-s", "energy-per-token", "area"}
)

// Objectives returns the figures that designs can be ranked by. Less is better, but for accuracy and tokens-per-s.
func Objectives() []string {
	return slices.Concat(defaultObjectives, []string{"power", "cycles", "dram", "accuracy"}, tokenObjectives, countedResources)
}

func defaults(forTokens bool) []string {
	if forTokens {
		return defaultTokenObjectives
	}
	return defaultObjectives
}

// Figure returns one of the point's [Objectives], in the unit of its column in the CSV, and whether it is known.
func (p Point) Figure(objective string) (value float64, known bool) {
	c := cmp.Or(p.Cost, &Cost{})
	switch resource := slices.Index(countedResources, objective); {
	case objective == "latency":
		return c.LatencyMS, p.Cost != nil
	case objective == "cycles":
		return float64(c.TotalCycles), p.Cost != nil
	case objective == "energy":
		return c.EnergyMJ, c.EnergyMJ > 0
	case objective == "power":
		return c.PowerW, c.PowerW > 0
	case objective == "dram":
		return float64(c.DRAMBytes), p.Cost != nil && !c.DRAMUnknown
	case objective == "tokens-per-s" && c.Tokens != nil:
		return c.DecodeTokensPerS, true
	case objective == "energy-per-token" && c.Tokens != nil:
		return c.EnergyPerTokenMJ, c.EnergyPerTokenMJ > 0
	case objective == "first-token" && c.Tokens != nil:
		return c.PrefillMS, true
	case objective == "area" && p.AreaMM2 != nil:
		return *p.AreaMM2, true
	case objective == "accuracy" && p.Accuracy != nil:
		return *p.Accuracy, true
	case resource >= 0 && p.Resources != nil && p.Resources.LUT > 0: // A design that is no FPGA's does not win by using none.
		return p.Resources.Amounts()[resource], true
	}
	return 0, false
}

// RankBy makes [Run] and [RunLanguageModel] find the front of other [Objectives] than their own three.
func RankBy(objectives ...string) Option { return func(s *settings) { s.objectives = objectives } }

// parseObjectives gives the default for none.
func parseObjectives(names []string, scored, forTokens bool) (objectives []string, err error) {
	if len(names) == 0 {
		names = defaults(forTokens)
	}
	for _, name := range names {
		switch objective := strings.ToLower(strings.TrimSpace(name)); {
		case !slices.Contains(Objectives(), objective):
			return nil, fmt.Errorf("cannot rank by %q%s", name, spell.HintOrList(name, Objectives()))
		case objective == "accuracy" && !scored:
			return nil, errors.New("cannot rank by accuracy without samples; give the sweep --data, or sweep.Accuracy")
		case slices.Contains(tokenObjectives, objective) && !forTokens:
			return nil, fmt.Errorf("only a language model can be ranked by %s; use npusim sweep llm, or sweep.RunLanguageModel", objective)
		case !slices.Contains(objectives, objective):
			objectives = append(objectives, objective)
		}
	}
	return objectives, nil
}

// Rank marks the Pareto front of the given [Objectives], or with none, of the three that the sweep takes by default.
// It refuses other objectives than those three together if one of them is unknown for every design.
func (r *Results) Rank(objectives ...string) error {
	if r == nil {
		return errors.New("the results are nil; sweep.Run makes them")
	}
	objectives, err := parseObjectives(objectives, r.AccuracyIs != "", r.Workload != nil)
	if err != nil {
		return err
	}
	// Another shard may have the figure, and if nothing was timed the reasons are of more use.
	if len(r.Points) >= r.Total && !slices.Equal(objectives, defaults(r.Workload != nil)) && slices.ContainsFunc(r.Points, func(p Point) bool { return p.Cost != nil }) {
		if err := r.checkKnown(objectives); err != nil {
			return err
		}
	}
	r.RankedBy = objectives
	markFront(r.Points, objectives)
	return nil
}

func (r *Results) checkKnown(objectives []string) error {
	for _, objective := range objectives {
		if slices.ContainsFunc(r.Points, func(p Point) bool { _, known := p.Figure(objective); return known }) {
			continue
		}
		if objective == "dram" {
			return errors.New("cannot rank by dram, since a sweep of format version 1 did not tell DRAM traffic from cache hits; run the sweep again")
		}
		return fmt.Errorf("cannot rank by %s, since no board of the sweep gives that figure; leave it out", objective)
	}
	return nil
}

// goals are at least three figures, of which less is better. One that is unknown is the worst.
func (p *Point) goals(objectives []string) []float64 {
	goals := make([]float64, max(len(objectives), 3))
	for i, objective := range objectives {
		switch value, known := p.Figure(objective); {
		case !known:
			goals[i] = math.Inf(1)
		case objective == "accuracy" || objective == "tokens-per-s":
			goals[i] = -value
		default:
			goals[i] = value
		}
	}
	return goals
}

// staircase holds the unbeaten second and third goals of the points that share all further goals.
type staircase struct {
	further []float64
	steps   [][2]float64 // The second goal rises and the third falls.
}

func (s *staircase) beats(goals []float64) bool {
	for i, goal := range s.further {
		if goal > goals[3+i] {
			return false
		}
	}
	larger := sort.Search(len(s.steps), func(i int) bool { return s.steps[i][0] > goals[1] })
	return larger > 0 && s.steps[larger-1][1] <= goals[2]
}

func (s *staircase) add(goals []float64) {
	first := sort.Search(len(s.steps), func(i int) bool { return s.steps[i][0] >= goals[1] })
	end := sort.Search(len(s.steps), func(i int) bool { return s.steps[i][1] < goals[2] })
	s.steps = slices.Replace(s.steps, first, end, [2]float64(goals[1:3]))
}

// markFront sets Pareto. In order of their goals, points can be beaten only by
// earlier ones, so the first goal needs no comparison.
func markFront(points []Point, objectives []string) {
	type ranked struct {
		goals []float64
		point *Point
	}
	var order []ranked
	for i := range points {
		p := &points[i]
		if p.Pareto = false; p.Fits && p.Cost != nil {
			order = append(order, ranked{p.goals(objectives), p})
		}
	}
	slices.SortFunc(order, func(a, b ranked) int { return slices.Compare(a.goals, b.goals) })

	var stairs []*staircase
	for i, r := range order {
		if i > 0 && slices.Equal(r.goals, order[i-1].goals) {
			r.point.Pareto = order[i-1].point.Pareto
			continue
		}
		if slices.ContainsFunc(stairs, func(s *staircase) bool { return s.beats(r.goals) }) {
			continue
		}
		own := slices.IndexFunc(stairs, func(s *staircase) bool { return slices.Equal(s.further, r.goals[3:]) })
		if own < 0 {
			own, stairs = len(stairs), append(stairs, &staircase{further: r.goals[3:]})
		}
		stairs[own].add(r.goals)
		r.point.Pareto = true
	}
}
