package viz

import (
	"errors"
	"fmt"
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"

	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/sim"
	"npulab/sim/llm"
)

const tokenRateHeight vg.Length = 300

// TokenRate draws the simulated speed of decoding against the length of the context, a line for
// each of up to six curves from llm.Sweep. A point is hollow if the model does not fit there.
func TokenRate(curves ...*llm.Curve) *Plot {
	if len(curves) == 0 || len(curves) > len(palette) {
		return failed("token rate", fmt.Errorf("there are %d curves; give from 1 to %d", len(curves), len(palette)))
	}
	r := &tokenRate{heading: heading{title: "Simulated decoding speed"}, across: "context (tokens)", spans: "contexts of %s to %s tokens"}
	for _, c := range curves {
		if c == nil || len(c.Points) == 0 {
			return failed("token rate", errors.New("a curve is empty; llm.Sweep makes one"))
		}
		points := lists.Map(c.Points, func(p llm.Point) ratePoint { return ratePoint{p.Context, p.TokensPerS, p.Fits} })
		r.lines = append(r.lines, rateLine{c.Setup.String(), c.ExpectedError, points, palette[len(r.lines)], false})
	}
	return r.finish()
}

// Batches draws the simulated speed of decoding against the size of the batch, for each of up to six results of llm.TimeBatches:
// a line for all sequences together, and a pale one for each. A point is hollow if the model does not fit there.
func Batches(studies ...*llm.Batches) *Plot {
	if len(studies) == 0 || len(studies) > len(palette) {
		return failed("batches", fmt.Errorf("there are %d results; give from 1 to %d", len(studies), len(palette)))
	}
	r := &tokenRate{heading: heading{title: "Simulated decoding speed, by batch"}, across: "batch (sequences)", spans: "batches of %s to %s", proportional: true}
	for i, b := range studies {
		if b == nil || len(b.Reports) == 0 || slices.Contains(b.Reports, nil) {
			return failed("batches", errors.New("a result is empty; llm.TimeBatches makes one"))
		}
		setup := b.Setup()
		all, each := rateLine{"in all: " + setup.String(), setup.ExpectedError, nil, palette[i], false}, rateLine{"for a sequence", setup.ExpectedError, nil, tint(palette[i], 0.5), true}
		for _, report := range b.Reports {
			all.points = append(all.points, ratePoint{report.Batch, report.DecodeTokensPerS, report.Fits})
			each.points = append(each.points, ratePoint{report.Batch, report.DecodeTokensPerS / float64(report.Batch), report.Fits})
		}
		r.lines = append(r.lines, all, each)
	}
	return r.finish()
}

type tokenRate struct {
	heading
	// across is the title of the x axis, and spans describes two values on it.
	across, spans string
	// proportional rates grow with x, and so are a straight line only if both axes are logarithmic.
	proportional bool
	lines        []rateLine
	x, y         axis
	hasBars      bool
}

type rateLine struct {
	name string
	sim.ExpectedError
	points []ratePoint
	color  color.NRGBA
	// minor lines have no bars.
	minor bool
}

type ratePoint struct {
	at   int
	rate float64
	fits bool
}

func (r *tokenRate) finish() *Plot {
	var sizes, rates, reach extent
	allFit := true
	for _, c := range r.lines {
		for _, p := range c.points {
			if p.at < 1 || !(p.rate > 1e-18 && p.rate < 1e18) {
				return failed("token rate", fmt.Errorf("a curve has %v tokens/s at %d; make it again with package llm", p.rate, p.at))
			}
			allFit = allFit && p.fits
			sizes.include(float64(p.at))
			rates.include(p.rate)
			reach.include(p.rate)
			reach.includeSpread(rateSpread(p.rate, c.ExpectedError))
		}
		r.hasBars = r.hasBars || c.ExpectedErrorPercent != nil
	}
	r.subtitle = fmt.Sprintf("%s to %s tokens/s, over "+r.spans,
		readable.Number(rates.low), readable.Number(rates.high), readable.Count(int64(sizes.low)), readable.Count(int64(sizes.high)))
	if !allFit {
		r.subtitle += "; hollow points do not fit, and are timed as if they did"
	}

	const rateTitle = "tokens per second"
	bottom, top := axisHeight+r.keysHeight()+margin/2, tokenRateHeight+r.keysHeight()-headerHeight
	r.x = doublingAxis(r.across, sizes, margin+40, figureWidth-2*margin)
	if r.y = rangeAxis(rateTitle, 0, 1.08*reach.high, bottom, top); r.proportional || rates.high > logRatio*rates.low {
		r.y = logAxis(rateTitle, reach.low/1.5, reach.high*1.5, readable.Number, bottom, top)
	}
	return r.plot(tokenRateHeight+r.keysHeight(), r.paint, r.text)
}

func (r *tokenRate) keysHeight() vg.Length {
	if r.hasBars {
		return keyHeight * vg.Length(len(r.lines)+1)
	}
	return keyHeight * vg.Length(len(r.lines))
}

func (r *tokenRate) paint(s sheet) {
	s.grid(r.x, r.y)
	s.axes(r.x, r.y)
	for i, c := range slices.Backward(r.lines) { // the first on top
		var line []vg.Point
		for _, p := range c.points {
			line = append(line, pt(r.x.at(float64(p.at)), r.y.at(p.rate)))
		}
		s.stroke(c.color, 1.5, polyline(line...))
		for j, at := range line {
			if !c.minor {
				errorBar{rateSpread(c.points[j].rate, c.ExpectedError), r.y, at, true, c.color}.paint(s)
			}
			s.ratePoint(at, c.color, c.points[j].fits)
		}
		note := "; expected error " + c.ErrorBrief()
		if c.minor {
			note = ""
		}
		name := noteText.fit(c.name, r.x.to-r.x.from-20-noteText.width(note)) + note
		s.legend(pt(r.x.from, margin/2+r.keysHeight()-keyHeight*(vg.Length(i)+0.5)), []key{swatch(name, c.color)})
	}
	if r.hasBars {
		s.legend(pt(r.x.from, (margin+keyHeight)/2), errorKeys())
	}
}

func (s sheet) ratePoint(at vg.Point, c color.Color, fits bool) {
	if s.fill(c, circle(at, 3)); !fits {
		s.fill(paper, circle(at, 1.8))
	}
}

// text draws a bar for each point.
func (r *tokenRate) text() string {
	var lines []string
	for _, c := range r.lines {
		lines = append(lines, readable.Name(c.name, 79), "expected error "+c.ErrorBrief())
		for _, p := range c.points {
			mark, note := "█", ""
			if !p.fits {
				mark, note = "░", ", too big"
			}
			bar := strings.Repeat(mark, 1+r.y.cell(p.rate, textColumns-2))
			lines = append(lines, fmt.Sprintf("%*d │%s %s/s%s", textMargin, p.at, bar, readable.Number(p.rate), note))
		}
	}
	return strings.Join(lines, "\n")
}
