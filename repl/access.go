package repl

import "npulab/repl/internal/cell/access"

func init() {
	access.Of = func(session any) access.Parts {
		s := session.(*Session)
		return access.Parts{
			Scope: s.scope, Journal: &s.journal,
			Bundle: func(value any) (map[string][]byte, error) { return bundleOf(value) },
		}
	}
}
