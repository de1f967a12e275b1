package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"npulab/sim"
	"npulab/sim/llm"
	"npulab/viz"
)

// study has the flags that look into a language model's time.
type study struct {
	Why               bool
	Step              string
	Profile, Timeline string // files
}

func studyFlags(flags *pflag.FlagSet, s *study) {
	flags.BoolVar(&s.Why, "why", false, "add the critical path, the stalls and the cycles of each line, for the last step of each phase")
	flags.StringVar(&s.Profile, "profile", "", "write a step's profile to `P.json`, for 'npusim profile' and 'npusim trace'")
	flags.StringVar(&s.Timeline, "timeline", "", "draw a step's timeline in `PLOT`: a .png, .svg, .pdf or .html file")
	flags.StringVar(&s.Step, "step", "", "take the last step of this `PHASE` for those two: prefill or decode (the default)")
}

func (l *llmJob) checkStudy() error {
	looks := l.Why || l.Profile != "" || l.Timeline != ""
	switch {
	case len(l.Batch) > 0 && slices.Min(l.Batch) < 1:
		return usagef("--batch must be 1 or more")
	case looks && (l.Board == "" || l.SaveStep != ""):
		return usagef("--why, --profile and --timeline need --board, and do not go with --save-step")
	case l.Step != "" && l.Profile == "" && l.Timeline == "":
		return usagef("--step needs --profile or --timeline")
	case l.Step != "" && l.Step != "prefill" && l.Step != "decode":
		return usagef("--step is prefill or decode, not %q", l.Step)
	case l.Timeline != "" && !endsIn(l.Timeline, append([]string{".html"}, plotEndings...)...):
		return usagef("--timeline %s: the name must end in .png, .svg, .pdf or .html", l.Timeline)
	case len(l.Batch) > 1 && (looks || len(l.Contexts) > 0 || l.hasText()):
		return usagef("a list for --batch only times; give one number with --prompt, --perplexity, --contexts, --why, --profile or --timeline")
	}
	return nil
}

// stepProfile returns that of the last step of a phase.
func (r *llmResult) stepProfile(phase string) (*sim.Profile, error) {
	if r.Report == nil || r.Decode.Profile == nil {
		return nil, errors.New("only a run on a board, of one batch, has a step's profile")
	}
	if phase == "prefill" {
		return r.Prefill.Profile, nil
	}
	return r.Decode.Profile, nil
}

// plot draws tokens/s against the batch, or else the context.
func (r *llmResult) plot() (*viz.Plot, error) {
	switch {
	case r.batches != nil:
		return viz.Batches(r.batches), nil
	case r.curve != nil:
		return viz.TokenRate(r.curve), nil
	}
	return nil, errors.New("the plot is of tokens/s against the context or the batch; give llm a list of either")
}

func (l *llmJob) outputs() []file {
	return []file{{"--plot", l.Plot}, {"--profile", l.Profile}, {"--timeline", l.Timeline}}
}

// saveStudy writes the files that were asked for, and returns a line about each.
func (l *llmJob) saveStudy(ctx context.Context, r *llmResult) (string, error) {
	var written strings.Builder
	draw := func(plot *viz.Plot, path string) error {
		line, err := savePlot(ctx, plot, path)
		written.WriteString(line)
		return err
	}
	if l.Plot != "" {
		plot, err := r.plot()
		if err == nil {
			err = draw(plot, l.Plot)
		}
		if err != nil {
			return "", err
		}
	}
	if l.Profile == "" && l.Timeline == "" {
		return written.String(), nil
	}
	profile, err := r.stepProfile(l.Step)
	if err == nil && l.Profile != "" {
		err = writing(ctx, func(context.Context) error { return profile.Save(l.Profile) })
		fmt.Fprintf(&written, "wrote %s: the profile of the last %s step\n", l.Profile, cmp.Or(l.Step, "decode"))
	}
	if err == nil && l.Timeline != "" {
		err = draw(viz.Timeline(profile), l.Timeline)
	}
	return written.String(), err
}

// studyOptions has no batch for a list, since each report takes its own.
func (l *llmJob) studyOptions() (opts []llm.Option) {
	if len(l.Batch) == 1 {
		opts = append(opts, llm.Batch(l.Batch[0]))
	}
	if l.Why {
		opts = append(opts, llm.Why())
	}
	return opts
}
