package viz

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
)

const (
	mostBars           = 120
	barPitch vg.Length = 12
	groupGap vg.Length = 6
	// titleHeight is the room for a title that has no subtitle.
	titleHeight vg.Length = 32
)

// Bars draws figures of your own: for each label, a bar from each of up to six series, with its value.
func Bars(title, axisTitle string, labels []string, series ...Series) *Plot {
	series, figures, err := checkSeries(series, len(labels), "label")
	if bars := len(labels) * len(series); err == nil && bars > mostBars {
		err = fmt.Errorf("there are %d bars, and the limit is %d; viz.Lines takes more", bars, mostBars)
	}
	if err != nil {
		return failed("bar chart", err)
	}
	c := &barChart{labels: slices.Clone(labels), series: series, keys: seriesKeys(series)}
	names := widest(bodyText, barNameWidth, labels, func(label string) string { return label })
	low, high := min(0, slices.Min(figures)), max(0, slices.Max(figures))
	if low == high {
		high = 1
	}
	c.x = rangeAxis(bodyText.fit(axisTitle, 320), low, high, snap(margin+names+6), figureWidth-margin-44)
	c.bottom = axisHeight + keyHeight*vg.Length(min(len(c.keys), 1)) + margin/2
	c.top = c.bottom + c.groupHeight()*vg.Length(len(labels))
	return &Plot{
		heading: heading{title: title}, caption: readable.Line(title + ": " + axisTitle), height: c.top + titleHeight, paint: c.paint,
		text: func() string { return seriesText("", c.labels, c.series) },
	}
}

const barNameWidth vg.Length = 170

type barChart struct {
	labels      []string
	series      []Series
	keys        []key
	x           axis
	bottom, top vg.Length
}

func (c *barChart) groupHeight() vg.Length { return barPitch*vg.Length(len(c.series)) + groupGap }

func (c *barChart) paint(s sheet) {
	s.grid(c.x, axis{from: c.bottom, to: c.top})
	zero := snap(c.x.at(0))
	for i, label := range c.labels {
		top := c.top - c.groupHeight()*vg.Length(i)
		s.write(bodyText, pt(c.x.from-6, top-c.groupHeight()/2), flushRight, bodyText.fit(label, barNameWidth))
		for j, series := range c.series {
			v, end, y := series.Values[i], zero, top-groupGap/2-barPitch*vg.Length(j+1)
			if !math.IsNaN(v) {
				end = snap(c.x.at(v))
			}
			s.fill(palette[j], box(zero, y+pixel, end-zero, barPitch-2*pixel).Path())
			s.write(labelText, pt(max(zero, end)+3, y+barPitch/2), flushLeft, figure(v))
		}
	}
	s.bottomAxis(c.x, c.bottom)
	s.legend(pt(margin, margin), c.keys)
}
