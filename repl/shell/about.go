package shell

import (
	"fmt"
	"runtime"
	"strings"

	"npulab/internal/version"
)

// The kernel's names in Jupyter.
const (
	KernelName  = "npulab"
	DisplayName = "Go (npulab)"
)

func goVersion() string { return strings.TrimPrefix(strings.Fields(runtime.Version())[0], "go") }

// Banner is the greeting of an interactive session.
func Banner() string {
	return fmt.Sprintf("npulab %s, Go %s. Type %%help for help, or name? to read about a name.", version.String(), goVersion())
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
