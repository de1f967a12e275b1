package check

import (
	"go/ast"
	"go/types"
	"slices"

	"npulab/repl/internal/cell/rtype"
)

// refuseEndlessInstances finds generic code such as func f[T any](x T) { f(&x) },
// which lowering would never finish. The type checker skips its own search
// after any error, even an unused variable.
func (c *checker) refuseEndlessInstances() error {
	type flow struct {
		from, to *types.TypeParam
		grows    bool
		at       *ast.Ident
	}
	var flows []flow
	for id, instance := range c.unit.Info.Instances {
		generic, ok := c.unit.Info.Uses[id].Type().(interface{ TypeParams() *types.TypeParamList })
		if !ok {
			continue
		}
		for i := range instance.TypeArgs.Len() {
			arg, param := types.Unalias(instance.TypeArgs.At(i)), generic.TypeParams().At(i)
			for _, inner := range typeParamsIn(arg) {
				flows = append(flows, flow{inner, param, inner != arg, id})
			}
		}
	}
	for _, fn := range methodsIn(c.cell.decls) { // a receiver names its type's parameters anew
		signature := c.unit.Info.Defs[fn.Name].(*types.Func).Signature()
		for own := range signature.RecvTypeParams().TypeParams() {
			generic := c.unit.Package.Scope().Lookup(receiverName(fn)).Type().(*types.Named)
			flows = append(flows, flow{generic.TypeParams().At(own.Index()), own, false, fn.Name})
		}
	}
	slices.SortFunc(flows, func(a, b flow) int { return int(a.at.Pos() - b.at.Pos()) })
	for _, start := range flows {
		reached := map[*types.TypeParam]bool{start.to: start.grows}
		for changed := start.grows; changed; {
			changed = false
			for _, f := range flows {
				if reached[f.from] && !reached[f.to] {
					reached[f.to], changed = true, true
				}
			}
		}
		if reached[start.from] {
			return problem(start.at.Pos(), "instantiation cycle: %s is given ever larger types", start.at.Name)
		}
	}
	return nil
}

func typeParamsIn(t types.Type) (list []*types.TypeParam) {
	parts := rtype.Parts(t)
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return []*types.TypeParam{t}
	case *types.Named:
		parts = slices.Collect(t.TypeArgs().Types())
	}
	for _, part := range parts {
		list = append(list, typeParamsIn(part)...)
	}
	return list
}
