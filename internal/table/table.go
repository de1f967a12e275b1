// Package table writes one description of a table as aligned text or as HTML.
package table

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"npulab/internal/readable"
)

// Table is rows of plain text, which may be a user's: both forms escape it.
type Table struct {
	Title string
	// Columns are the headings. One that starts with ">" is over figures, which line up on the right.
	// It is nil for a list of properties, whose rows each start with their name.
	Columns []string
	Rows    [][]string
	Note    string
	// Details follow in HTML alone, each collapsed to its summary.
	Details []Detail
	// Next is another value's tables, to follow this one.
	Next Shown
}

// Detail is a text that a reader may open.
type Detail struct{ Summary, Text string }

// Shown is what every value that displays as tables has: a String that calls [Text] and a MIMEBundle that calls [Bundle], on the same tables.
type Shown interface {
	fmt.Stringer
	MIMEBundle() (map[string][]byte, error)
}

// New returns a table with no rows.
func New(title string, columns ...string) Table { return Table{Title: title, Columns: columns} }

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// MostRows is what [Table.Shorten] keeps.
const MostRows = 100

// Drop removes one of the columns.
func (t *Table) Drop(column string) {
	i := slices.Index(t.Columns, column)
	t.Columns = slices.Delete(t.Columns, i, i+1)
	for row := range t.Rows {
		t.Rows[row] = slices.Delete(t.Rows[row], i, i+1)
	}
}

// Shorten cuts a long table, with a note on what is left out and on what shows it all.
func (t *Table) Shorten(things, remedy string) {
	if over := len(t.Rows) - MostRows; over > 0 {
		t.Rows, t.Note = t.Rows[:MostRows], fmt.Sprintf("Not shown: %d %s. %s shows all.", over, things, remedy)
	}
}

func (t *Table) right(column int) bool {
	return column < len(t.Columns) && strings.HasPrefix(t.Columns[column], ">")
}

// grid returns the headings, if there are any, and then the rows, all printable.
func (t *Table) grid() [][]string {
	var grid [][]string
	if t.Columns != nil {
		grid = append(grid, nil)
		for _, c := range t.Columns {
			grid[0] = append(grid[0], readable.Line(strings.TrimPrefix(c, ">")))
		}
	}
	for _, row := range t.Rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = readable.Line(cell)
		}
		grid = append(grid, cells)
	}
	return grid
}

// Text writes the tables for a terminal, with a blank line between them and no final newline.
func Text(tables ...Table) string {
	var blocks []string
	for _, t := range tables {
		blocks = append(blocks, strings.Join(t.lines(), "\n"))
		if t.Next != nil {
			blocks = append(blocks, t.Next.String())
		}
	}
	return strings.Join(blocks, "\n\n")
}

func (t *Table) lines() []string {
	grid, widths := t.grid(), map[int]int{}
	for _, row := range grid {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	var lines []string
	indent := ""
	if t.Title != "" {
		lines, indent = append(lines, readable.Line(t.Title)), "  "
	}
	for _, row := range grid {
		for i, cell := range row {
			if padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)); t.right(i) {
				row[i] = padding + cell
			} else {
				row[i] = cell + padding
			}
		}
		lines = append(lines, strings.TrimRight(indent+strings.Join(row, "  "), " "))
	}
	if t.Note != "" {
		lines = append(lines, indent+readable.Line(t.Note))
	}
	return lines
}

// Bundle writes the tables as HTML, in the form that a MIMEBundle method returns.
// It sets no colours, so it follows the notebook's theme.
func Bundle(tables ...Table) map[string][]byte {
	var page []byte
	for _, t := range tables {
		page = t.appendHTML(page)
	}
	return map[string][]byte{"text/html": page}
}

func (t *Table) appendHTML(page []byte) []byte {
	// The classes stop Jupyter from typesetting what lies between two dollar signs.
	page = append(page, `<div class="tex2jax_ignore mathjax_ignore">`+"\n"...)
	if t.Title != "" {
		page = fmt.Appendf(page, "<p style=\"margin:.6em 0 .2em\"><b>%s</b></p>\n", html.EscapeString(readable.Line(t.Title)))
	}
	page = append(page, `<table style="margin:0 0 .4em;table-layout:auto">`+"\n"...)
	for r, row := range t.grid() {
		page = append(page, "<tr>"...)
		for i, cell := range row {
			tag, align := "td", "left"
			if t.Columns != nil && r == 0 || t.Columns == nil && i == 0 {
				tag = "th"
			}
			if t.right(i) {
				align = "right"
			}
			if t.right(i) || len(cell) <= longestUnbroken {
				align += ";white-space:nowrap"
			}
			page = fmt.Appendf(page, `<%s style="text-align:%s;padding:.2em .6em">%s</%[1]s>`, tag, align, html.EscapeString(cell))
		}
		page = append(page, "</tr>\n"...)
	}
	page = append(page, "</table>\n"...)
	if t.Note != "" {
		page = fmt.Appendf(page, "<p style=\"margin:0 0 .4em\"><i>%s</i></p>\n", html.EscapeString(readable.Line(t.Note)))
	}
	page = append(page, "</div>\n"...)
	for _, d := range t.Details {
		page = fmt.Appendf(page, "<details><summary>%s</summary><pre>%s</pre></details>\n", html.EscapeString(d.Summary), html.EscapeString(d.Text))
	}
	if t.Next != nil {
		next, _ := t.Next.MIMEBundle() // Writing tables cannot fail.
		page = append(page, next["text/html"]...)
	}
	return page
}

// longestUnbroken keeps a name such as pccx-v002 on one line of an HTML table, so that sentences wrap instead.
const longestUnbroken = 24
