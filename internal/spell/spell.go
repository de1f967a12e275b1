// Package spell finds the name that a user probably meant.
package spell

import (
	"fmt"
	"strings"
)

// Nearest returns the candidate closest to name, ignoring letter case, or ""
// if none is close.
func Nearest(name string, candidates []string) string {
	typed := []rune(strings.ToLower(name))
	best, limit := "", min(len(typed)/3+1, 4)+1
	for _, c := range candidates {
		known := []rune(strings.ToLower(c))
		if max(len(known)-len(typed), len(typed)-len(known)) >= limit {
			continue
		}
		if d := distance(typed, known); d < limit && d < len(known) {
			best, limit = c, d
		}
	}
	return best
}

// Hint returns `; did you mean "x"?`, or "" if no candidate is close.
func Hint(name string, candidates []string) string {
	if near := Nearest(name, candidates); near != "" {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return ""
}

// HintOrList is Hint, but lists the candidates when none is close.
func HintOrList(name string, candidates []string) string {
	if hint := Hint(name, candidates); hint != "" || len(candidates) == 0 {
		return hint
	}
	return "; choose from " + strings.Join(candidates, ", ")
}

// distance is Levenshtein's.
func distance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			substitute := diagonal
			if a[i] != b[j] {
				substitute++
			}
			diagonal = row[j+1]
			row[j+1] = min(substitute, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
