// Package spell finds the name that a user probably meant. It proposes only what
// looks mistyped: a wrong hint invites the user to work on something else.
package spell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Nearest returns the candidate closest to name, ignoring letter case, or "" if none is close.
// A name with other numbers is another thing, as resnet34 is beside resnet50, and is never close.
func Nearest(name string, candidates []string) string {
	typed := []rune(strings.ToLower(name))
	best, limit := "", min(len(typed)/3+1, 4)+1
	for _, c := range candidates {
		known := []rune(strings.ToLower(c))
		if max(len(known)-len(typed), len(typed)-len(known)) >= limit {
			continue
		}
		if d := distance(typed, known); d < limit && 3*d <= max(len(typed), len(known)) && sameNumbers(string(typed), string(known)) {
			best, limit = c, d
		}
	}
	return best
}

var leadingZeros, notDigits = regexp.MustCompile(`(^|\D)0+(\d)`), regexp.MustCompile(`\D`)

// sameNumbers also accepts digits that are swapped, and a name that is cut short within a number.
func sameNumbers(typed, known string) bool {
	digits := func(name string) string {
		return notDigits.ReplaceAllString(leadingZeros.ReplaceAllString(name, "$1$2"), "")
	}
	return sameLetters([]rune(digits(typed)), []rune(digits(known))) || strings.HasPrefix(known, typed) && strings.TrimRight(typed, "0123456789") != typed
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

// Slip is Hint where the candidates are only some of the names in use, such as those of models.
// One letter then often makes another real name: llada, mllama, bart, selu. So it proposes a
// candidate only for a letter that is doubled, swapped with the next, or dropped from the middle.
func Slip(name string, candidates []string) string {
	plain := strings.NewReplacer("-", "", "_", "", " ", "")
	return Hint(name, slices.DeleteFunc(slices.Clone(candidates), func(c string) bool {
		return !slipped([]rune(plain.Replace(strings.ToLower(name))), []rune(plain.Replace(strings.ToLower(c))))
	}))
}

// SlipOrList is Slip, but lists the candidates when it proposes none.
func SlipOrList(name string, candidates []string) string {
	if hint := Slip(name, candidates); hint != "" {
		return hint
	}
	return HintOrList("", candidates)
}

func slipped(typed, known []rune) bool {
	switch {
	case slices.Equal(slices.Compact(slices.Clone(typed)), slices.Compact(slices.Clone(known))):
		return true
	case len(typed) == 0 || max(len(typed)-len(known), len(known)-len(typed)) > 1 || distance(typed, known) > 1:
		return false
	case len(typed) < len(known):
		return typed[0] == known[0] && typed[len(typed)-1] == known[len(known)-1]
	}
	return sameLetters(typed, known)
}

func sameLetters(a, b []rune) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// distance is Levenshtein's, with a swap of neighbours as one edit.
func distance(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range b {
			substitute := old[j]
			if a[i] != b[j] {
				substitute++
			}
			row[j+1] = min(substitute, row[j]+1, old[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// Glob returns a test for the names that match a pattern, in which * stands for any text, slashes too.
func Glob(pattern string) func(name string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?")), `\*`, ".*")
	return regexp.MustCompile("(?s)^" + expression + "$").MatchString
}
