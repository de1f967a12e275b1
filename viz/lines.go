package viz

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
)

const linesHeight vg.Length = 280

const (
	mostPoints = 10_000
	// mostMarked is the most points of a line that get a dot each, and a row in the text form.
	mostMarked = 48
	// logRatio is the range of values past which an axis is logarithmic.
	logRatio = 30
)

// Lines draws figures of your own: a line over x for each of up to six series.
// An axis is logarithmic if its values are positive, and span more than 30 times or are powers of two.
func Lines(title, xTitle, yTitle string, x []float64, series ...Series) *Plot {
	series, figures, err := checkSeries(series, len(x), "x value")
	if i := slices.IndexFunc(x, func(v float64) bool { return !isChartable(v) }); i >= 0 {
		err = fmt.Errorf("x[%d] is %v, which no axis can show", i, x[i])
	} else if len(x) > mostPoints {
		err = fmt.Errorf("there are %d x values, and the limit is %d", len(x), mostPoints)
	}
	if err != nil {
		return failed("line chart", err)
	}
	c := &lineChart{at: slices.Clone(x), series: series, keys: seriesKeys(series)}
	bottom := axisHeight + keyHeight*vg.Length(min(len(c.keys), 1)) + margin/2
	c.x = fittedAxis(bodyText.fit(xTitle, 400), x, margin+48, figureWidth-2*margin)
	if slices.Min(figures) > 0 && slices.Max(figures) <= logRatio*slices.Min(figures) {
		c.y = rangeAxis(bodyText.fit(yTitle, 190), 0, 1.06*slices.Max(figures), bottom, linesHeight-titleHeight)
	} else {
		c.y = fittedAxis(bodyText.fit(yTitle, 190), figures, bottom, linesHeight-titleHeight)
	}
	return &Plot{heading: heading{title: title}, caption: readable.Line(title + ": " + yTitle + " against " + xTitle), height: linesHeight, paint: c.paint, text: c.text}
}

// fittedAxis covers values, with a little to spare.
func fittedAxis(title string, values []float64, from, to vg.Length) axis {
	low, high := slices.Min(values), slices.Max(values)
	isDoubling := func(v float64) bool { fraction, _ := math.Frexp(v); return v >= 1 && v < 1e7 && fraction == 0.5 }
	switch {
	case high >= 8*low && !slices.ContainsFunc(values, func(v float64) bool { return !isDoubling(v) }):
		return doublingAxis(title, extent{low, high}, from, to)
	case low > 0 && high > logRatio*low:
		return tightLogAxis(title, extent{low, high}, from, to)
	}
	spare := max(0.04*(high-low), 1e-6*math.Abs(high))
	if low == high {
		spare = max(1, math.Abs(high)/2)
	}
	return rangeAxis(title, low-spare, high+spare, from, to)
}

type lineChart struct {
	at     []float64
	series []Series
	keys   []key
	x, y   axis
}

func (c *lineChart) paint(s sheet) {
	s.grid(c.x, c.y)
	s.axes(c.x, c.y)
	for i, series := range c.series {
		var line vg.Path
		for j, v := range series.Values {
			if math.IsNaN(v) {
				continue
			}
			at := pt(c.x.at(c.at[j]), c.y.at(v))
			if j == 0 || math.IsNaN(series.Values[j-1]) {
				line.Move(at)
			} else {
				line.Line(at)
			}
			if len(c.at) <= mostMarked {
				s.fill(palette[i], circle(at, 3))
			}
		}
		s.stroke(palette[i], 1.5, line)
	}
	s.legend(pt(margin, margin), c.keys)
}

// text lists the points, or evenly spaced ones if there are many.
func (c *lineChart) text() string {
	var labels []string
	shown := make([]Series, len(c.series))
	for j := 0; j < len(c.at); j += (len(c.at)-1)/mostMarked + 1 {
		labels = append(labels, fmt.Sprintf("%.7g", c.at[j]))
		for i, series := range c.series {
			shown[i] = Series{series.Name, append(shown[i].Values, series.Values[j])}
		}
	}
	return seriesText(c.x.title, labels, shown)
}
