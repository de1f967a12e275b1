// Package version tells the commands which build they are, and refuses the files of later ones.
package version

import (
	"runtime/debug"
	"strings"
)

// String returns the version that the Go toolchain stamped on this build.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "0.0.0-devel"
}
