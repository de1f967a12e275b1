package crashmonitor

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"npulab/internal/readable"
)

// A Crash is how a process died.
type Crash struct {
	Dump string // the start of what Go wrote; empty if the process was killed
}

// Cause says why, in a line.
func (c Crash) Cause() string {
	if c.Dump == "" {
		return "the process was killed, as the system does when memory runs out"
	}
	find := func(pattern, text string) string {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
			return match[1]
		}
		return ""
	}
	first, _, _ := strings.Cut(c.Dump, "\n")
	cause := cmp.Or(find(`(?m)^fatal error: (?:runtime: )?(.*)`, c.Dump), first)
	_, stack, _ := strings.Cut(c.Dump, "\ngoroutine ")
	stack, _, _ = strings.Cut(stack, "\n\n")
	if size, err := strconv.ParseInt(find(`\nruntime\.mallocgc\((0x\w+)`, stack), 0, 64); err == nil && strings.Contains(cause, "memory") {
		cause += fmt.Sprintf(": %s bytes were needed", readable.Count(size))
	}
	for line := range strings.Lines(stack) {
		switch function := find(`^([\w./-]+\.[^ ]+)\([^()]*\)\n`, line); {
		case strings.Contains(function, "/yaegi/"): // the interpreter's names mean nothing to a user
			return cause
		case function != "" && find(`^(runtime\.|reflect\.|internal/)`, function) == "":
			return cause + ", in " + function
		}
	}
	return cause
}
