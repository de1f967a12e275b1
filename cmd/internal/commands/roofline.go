package commands

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"npulab/sim/sweep"
	"npulab/viz"
)

// saveRooflines writes a plot for each board that took the model, and returns a line about each.
func (p *Profile) saveRooflines(ctx context.Context, rows []sweep.Row) (string, error) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r sweep.Row) bool { return r.Refusal != nil })
	var plots []file
	for _, r := range rows {
		plots = append(plots, file{"the roofline", p.rooflinePath(r.Profile.Device)})
	}
	if err := claimOutputs(plots...); err != nil {
		return "", err
	}
	var written strings.Builder
	for i, r := range rows {
		plot := viz.Roofline(r.Profile)
		if err := writing(ctx, func(context.Context) error { return plot.Save(plots[i].path) }); err != nil {
			return "", err
		}
		fmt.Fprintf(&written, "wrote %s: %v\n", plots[i].path, plot)
	}
	return written.String(), nil
}

func (p *Profile) rooflinePath(board string) string {
	path := p.Out
	if path == "" {
		path = "roofline.png"
	}
	if !p.AllBoards {
		return path
	}
	extension := filepath.Ext(path)
	return strings.TrimSuffix(path, extension) + "-" + board + extension
}
