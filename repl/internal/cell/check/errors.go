package check

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"path"
	"regexp"
	"slices"
	"strings"

	"npulab/internal/spell"
	"npulab/repl/internal/cell/library"
)

func (s *Scope) inOrder(problems Problems) Problems {
	slices.SortStableFunc(problems, func(a, b Problem) int {
		p, q := s.library.Fset.Position(a.Pos), s.library.Fset.Position(b.Pos)
		return cmp.Or(p.Line-q.Line, p.Column-q.Column)
	})
	return problems
}

// maxProblems is where the Go compiler stops, too.
const maxProblems = 10

var (
	ownPackage   = regexp.MustCompile(`"main"\.|\bmain\.|` + packagePrefix + `| in argument to _(result|passing)`)
	mustForms    = regexp.MustCompile(`\b_(must2|check)\b`)
	missingField = regexp.MustCompile(`^undefined: (\w+)(?:\.(\w+))?$`)
	sameName     = regexp.MustCompile(`of (?:\w+ )?type [*\[\]]*(\w+)\) as [*\[\]]*(\w+) value|mismatched types [*\[\]]*(\w+) and [*\[\]]*(\w+)\)`)
)

// explain puts the problems in the user's terms and adds the way out.
func (c *checker) explain(problems Problems) Problems {
	// With too many or too few values, nameFields leaves these behind.
	if others := slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool { return strings.HasPrefix(p.Message, "implicit assignment") }); len(others) > 0 {
		problems = others
	}
	problems = c.inOrder(problems)[:min(len(problems), maxProblems)]
	for i := range problems {
		message := mustForms.ReplaceAllString(ownPackage.ReplaceAllString(problems[i].Message, ""), "must")
		if m := missingField.FindStringSubmatch(message); m != nil {
			message += c.suggest(m[1], m[2])
		}
		if m := sameName.FindStringSubmatch(message); m != nil && m[1]+m[3] == m[2]+m[4] && c.wasReplaced(m[1]+m[3]) {
			message += fmt.Sprintf("\n\t%s has been defined again; run again the cells that use the old one", m[1]+m[3])
		}
		problems[i].Message = message
	}
	return problems
}

// wasReplaced reports whether the cell touches a type of that name other than
// the one that the name now means.
func (c *checker) wasReplaced(name string) bool {
	now := cmp.Or(c.unit.Package.Scope().Lookup(name), c.names[name])
	for _, tv := range c.unit.Info.Types {
		if mentionsOther(tv.Type, name, now) {
			return true
		}
	}
	return false
}

func mentionsOther(t types.Type, name string, now types.Object) bool {
	switch t := t.(type) {
	case *types.Named:
		return t.Obj().Name() == name && t.Obj() != now
	case *types.Signature:
		return slices.ContainsFunc(slices.Collect(t.Params().Variables()), func(v *types.Var) bool { return mentionsOther(v.Type(), name, now) })
	case interface{ Elem() types.Type }:
		return mentionsOther(t.Elem(), name, now)
	}
	return false
}

func (c *checker) suggest(name, member string) string {
	if pkg := c.packageNamed(name); pkg != nil && member != "" {
		return spell.Hint(member, slices.DeleteFunc(pkg.Scope().Names(), func(n string) bool { return !ast.IsExported(n) }))
	}
	if c.unset[name] != nil {
		return "; the cell that declares it stopped before that line"
	}
	if c.unit.Info.Scopes[c.cell.decls].Lookup(name) != nil {
		return "; a statement can use a variable below its declaration, and a type or constant in a later cell"
	}
	var imports []string
	for _, p := range library.Paths() {
		if path.Base(strings.TrimSuffix(p, "/v2")) == name {
			imports = append(imports, fmt.Sprintf("import %q", p))
		}
	}
	if imports != nil {
		return "; add " + strings.Join(imports, " or ")
	}
	if len(name) <= 2 { // every short name is close to every other
		return ""
	}
	return spell.Hint(name, slices.Concat(c.Names(), c.unit.Info.Scopes[c.cell.decls].Names()))
}
