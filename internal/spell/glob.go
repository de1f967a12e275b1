package spell

import (
	"regexp"
	"strings"
)

// Glob returns a test for the names that match a pattern, in which * stands for any text, slashes too.
func Glob(pattern string) func(name string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?")), `\*`, ".*")
	return regexp.MustCompile("(?s)^" + expression + "$").MatchString
}
