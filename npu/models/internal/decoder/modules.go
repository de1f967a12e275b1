package decoder

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"npulab/internal/lists"
)

// moduleSet is the modules that a quantization_config lists. Some list thousands, so plain names are looked up.
type moduleSet struct {
	names    map[string]bool
	patterns []*regexp.Regexp
}

// add reads transformers' names of modules. One is any part of a name between dots, or after "re:" an expression for its start.
func (m *moduleSet) add(s settings, list []any) {
	for _, item := range list {
		text := as[string](s, "a module's name", item, "a string")
		expression := `(^|\.)` + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, `.*`) + `($|\.)`
		if own, ok := strings.CutPrefix(text, "re:"); ok {
			expression = "^(?:" + own + ")"
		} else if !strings.Contains(text, "*") {
			if m.names == nil {
				m.names = map[string]bool{}
			}
			m.names[text] = true
			continue
		}
		if pattern, err := regexp.Compile(expression); err == nil {
			m.patterns = append(m.patterns, pattern)
		} else {
			s.fail("the pattern %.60q is not supported: %w", text, err)
		}
	}
}

func (m *moduleSet) isEmpty() bool { return len(m.names)+len(m.patterns) == 0 }

func (m *moduleSet) has(module string) bool {
	for rest, more := module, len(m.names) > 0; more; _, rest, more = strings.Cut(rest, ".") {
		for end := len(rest); end > 0; end = strings.LastIndexByte(rest[:end], '.') {
			if m.names[rest[:end]] {
				return true
			}
		}
	}
	return slices.ContainsFunc(m.patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(module) })
}

// moduleNames returns all that a config may call the module of a builder's weight. The first expert stands for its stack.
func moduleNames(name string, names *naming) (all []string) {
	modules := []string{strings.TrimSuffix(names.translate(name), ".weight")}
	if layer, part, isStack := strings.Cut(strings.TrimSuffix(name, ".weight"), "mlp.experts."); isStack {
		modules = append(modules, lists.Map(apartForms(part), func(form string) string { return layer + fmt.Sprintf(form, 0) })...)
	}
	for _, prefix := range append([]string{"", "language_model."}, wrappers...) {
		all = append(all, lists.Map(modules, func(module string) string { return prefix + module })...)
	}
	return all
}
