package shell

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// The kernel's names in Jupyter.
const (
	KernelName  = "npulab"
	DisplayName = "Go (npulab)"
)

// Version returns the version that the Go toolchain stamped on this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "0.0.0-devel"
}

func goVersion() string { return strings.TrimPrefix(strings.Fields(runtime.Version())[0], "go") }

// Banner is the greeting of an interactive session.
func Banner() string {
	return fmt.Sprintf("npulab %s, Go %s. Type %%help for help, or name? to read about a name.", Version(), goVersion())
}

// LanguageInfo describes the language to Jupyter, in a reply or in a notebook's metadata.
func LanguageInfo() map[string]any {
	return map[string]any{
		"name":            "go",
		"version":         goVersion(),
		"mimetype":        "text/x-go",
		"file_extension":  ".go",
		"pygments_lexer":  "go",
		"codemirror_mode": "go",
	}
}
