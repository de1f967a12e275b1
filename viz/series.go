package viz

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
)

// Series is a named row of figures, for [Bars] and [Lines]. NaN stands for a figure that is missing.
type Series struct {
	Name   string
	Values []float64
}

// isChartable keeps differences and ratios of figures finite.
func isChartable(v float64) bool { return v == 0 || math.Abs(v) >= 1e-100 && math.Abs(v) <= 1e100 }

// checkSeries returns a copy of the series, and all of their figures. Each must have one for each of n places.
func checkSeries(series []Series, n int, place string) (copies []Series, figures []float64, _ error) {
	if len(series) == 0 || len(series) > len(palette) {
		return nil, nil, fmt.Errorf("there are %d series; give from 1 to %d", len(series), len(palette))
	}
	for _, s := range series {
		if len(s.Values) != n {
			return nil, nil, fmt.Errorf("series %q has %s for %s; use math.NaN() for one that is missing", s.Name, readable.Plural(int64(len(s.Values)), "value"), readable.Plural(int64(n), place))
		}
		for _, v := range s.Values {
			if isChartable(v) {
				figures = append(figures, v)
			} else if !math.IsNaN(v) {
				return nil, nil, fmt.Errorf("series %q holds %v, which no axis can show; use math.NaN() to leave it out", s.Name, v)
			}
		}
		copies = append(copies, Series{s.Name, slices.Clone(s.Values)})
	}
	if len(figures) == 0 {
		return nil, nil, errors.New("the series hold no value")
	}
	return copies, figures, nil
}

// seriesKeys is empty for a lone series with no name.
func seriesKeys(series []Series) (keys []key) {
	for i, s := range series {
		if s.Name != "" || len(series) > 1 {
			keys = append(keys, swatch(noteText.fit(s.Name, (figureWidth-2*margin)/vg.Length(len(series))-28), palette[i]))
		}
	}
	return keys
}

func figure(v float64) string {
	if math.IsNaN(v) {
		return "none"
	}
	return readable.Number(v)
}

// seriesText has a row for each label, and a column for each series.
func seriesText(heading string, labels []string, series []Series) string {
	width := min(18, 58/len(series)-1)
	row := func(label string, cell func(Series) string) string {
		line := fmt.Sprintf("%20s", readable.Name(label, 20))
		for _, s := range series {
			line += fmt.Sprintf(" %*s", width, readable.Name(cell(s), width))
		}
		return strings.TrimRight(line, " ")
	}
	lines := []string{row(heading, func(s Series) string { return s.Name })}
	for i, label := range labels {
		lines = append(lines, row(label, func(s Series) string { return figure(s.Values[i]) }))
	}
	return strings.Join(lines, "\n")
}
