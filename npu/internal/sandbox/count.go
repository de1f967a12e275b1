package sandbox

import (
	"slices"
	"strings"

	"npulab/npu"
)

// countedAsCode are the library functions whose cost depends on their arguments.
var countedAsCode = map[string]bool{"memcpy": true, "memmove": true, "memset": true}

// libraryPrices gives the built-in operator or the class that a function of the
// C library costs as much as. A unit has its own way to do these, so their
// instructions here mean nothing. Those not listed are transcendental.
var libraryPrices = func() map[string]string {
	prices := map[string]string{}
	for price, names := range map[string]string{
		string(npu.Simple): "fabs fmax fmin fdim fma round lround llround rint lrint nearbyint floor ceil trunc copysign " +
			"ldexp scalbn frexp modf ilogb nextafter abs __gnu_h2f_ieee __gnu_f2h_ieee __extendhfsf2 __truncsfhf2 __truncdfhf2 __multi3",
		string(npu.Division): "fmod remainder hypot",
		"Sqrt":               "sqrt", "Exp": "exp", "Log": "log", "Sin": "sin", "Cos": "cos", "Tanh": "tanh", "Erf": "erf", "Pow": "pow",
	} {
		for name := range strings.FieldsSeq(names) {
			prices[name], prices[name+"f"] = price, price
		}
	}
	return prices
}()

// price returns what an instruction is counted as, or "" if it only names a value or a label.
func (b *body) price(in instruction) string {
	const f32Sqrt, f32Div, f64Sqrt, f64Div = 0x91, 0x95, 0x9f, 0xa3
	switch {
	case in.op == opCall && in.operand < b.own:
		switch callee := b.functions[in.operand]; {
		case b.users[in.operand] || countedAsCode[callee.name]:
		case libraryPrices[callee.name] != "":
			return libraryPrices[callee.name]
		default:
			return string(npu.Transcendental)
		}
	case in.op == f32Sqrt || in.op == f64Sqrt:
		return "Sqrt"
	case in.op == f32Div || in.op == f64Div || in.dividesIntegers():
		return string(npu.Division)
	case in.op <= opLoop, in.op == opElse, in.op == opEnd, in.op == opReturn, in.op == opDrop,
		in.op >= opLocalGet && in.op <= opGlobalSet, in.op >= opI32Const && in.op <= opF64Const:
		return ""
	}
	return string(npu.Simple)
}

// count comes before an instruction. Simple operations are added up until the next branch or label.
func (b *body) count(in instruction) {
	if price := b.price(in); price == string(npu.Simple) {
		b.pending++
	} else if price != "" {
		b.tally(price, 1)
	}
	if in.isControl() && b.pending > 0 {
		b.tally(string(npu.Simple), b.pending)
		b.pending = 0
	}
}

func (b *body) tally(name string, n int) {
	if !slices.Contains(b.counters, name) {
		b.counters = append(b.counters, name)
	}
	counter := b.global(firstCounter + slices.Index(b.counters, name))
	b.op(opGlobalGet, counter).constant(opI64Const, int64(n)).op(opI64Add).op(opGlobalSet, counter)
}
