package machine

import (
	"fmt"

	"npulab/internal/callsite"
)

func init() { callsite.InCell = currentLine }

// currentLine is the first line of the calling goroutine's traceback.
func currentLine() string {
	g := current()
	if g == nil || g.run.machine.Files == nil {
		return ""
	}
	for _, site := range g.stack() {
		if p := g.run.machine.Files.Position(site.Pos); p.IsValid() {
			return fmt.Sprintf("%s:%d", p.Filename, p.Line)
		}
	}
	return ""
}
