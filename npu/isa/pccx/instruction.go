package pccx

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/spell"
)

type opcode int

const (
	opGEMV opcode = iota
	opGEMM
	opMEMCPY
	opMEMSET
	opCVO
)

// Func is a function of the special-function unit.
type Func int

// The functions, by their codes.
const (
	Exp Func = iota
	Sqrt
	GELU
	Sin
	Cos
	ReduceSum // writes one value
	Scale     // multiplies the rest of its source by the first value
	Recip
)

var funcNames = []string{"EXP", "SQRT", "GELU", "SIN", "COS", "REDUCE_SUM", "SCALE", "RECIP"}

// field names an operand or a flag.
type field int

const (
	fDest field = iota
	fSrc
	fSize
	fShape
	fLanes
	fFrom
	fTo
	fAux
	fBank
	fIndex
	fA
	fB
	fC
	fFunc
	fLength
	fFindEMax
	fAccm
	fWScale
	fSubEMax
	fRecipScale
	fAsync
	fields
)

// instruction is a decoded word.
type instruction struct {
	op opcode
	f  [fields]int
}

// slot is a field's place in a word.
type slot struct {
	name      string
	field     field
	low, bits int
}

func (s slot) isFlag() bool { return s.field >= fFindEMax }

var productSlots = []slot{
	{"dest", fDest, 43, 17}, {"src", fSrc, 26, 17}, {"findemax", fFindEMax, 25, 1}, {"accm", fAccm, 24, 1}, {"w_scale", fWScale, 23, 1},
	{"size", fSize, 14, 6}, {"shape", fShape, 8, 6}, {"lanes", fLanes, 3, 5},
}

const opcodeLow = 60

var (
	mnemonics = []string{"GEMV", "GEMM", "MEMCPY", "MEMSET", "CVO"}
	slots     = [...][]slot{
		opGEMV: productSlots,
		opGEMM: productSlots,
		opMEMCPY: {
			{"from", fFrom, 59, 1}, {"to", fTo, 58, 1}, {"dest", fDest, 41, 17}, {"src", fSrc, 24, 17},
			{"aux", fAux, 7, 17}, {"shape", fShape, 1, 6}, {"async", fAsync, 0, 1},
		},
		opMEMSET: {{"bank", fBank, 58, 2}, {"index", fIndex, 52, 6}, {"a", fA, 36, 16}, {"b", fB, 20, 16}, {"c", fC, 4, 16}},
		opCVO: {
			{"func", fFunc, 56, 4}, {"src", fSrc, 39, 17}, {"dst", fDest, 22, 17}, {"length", fLength, 6, 16},
			{"sub_emax", fSubEMax, 5, 1}, {"recip_scale", fRecipScale, 4, 1}, {"accm", fAccm, 3, 1}, {"async", fAsync, 0, 1},
		},
	}
	// spellings are other names that pccx's own documents use.
	spellings = map[string]string{"dst": "dest", "size_ptr": "size", "shape_ptr": "shape"}
)

// Encode returns the word of one instruction, such as "GEMV dest=256 findemax shape=1".
// Letter case is free, and operands that are left out are zero.
func Encode(text string) (_ uint64, err error) {
	defer abort.Catch(&err)
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(words) == 0 {
		return 0, errors.New("there is no instruction")
	}
	op := slices.Index(mnemonics, strings.ToUpper(words[0]))
	if op < 0 {
		return 0, fmt.Errorf("unknown instruction %q%s", words[0], spell.HintOrList(strings.ToUpper(words[0]), mnemonics))
	}
	in, given := instruction{op: opcode(op)}, map[field]bool{}
	for i, operand := range words[1:] {
		if i == 0 && in.op == opCVO && !strings.Contains(operand, "=") {
			operand = "func=" + operand
		}
		in.set(operand, given)
	}
	if in.op == opCVO && !given[fFunc] {
		return 0, fmt.Errorf("CVO needs a function: %s", strings.Join(funcNames, ", "))
	}
	return in.encode()
}

func (in *instruction) set(operand string, given map[field]bool) {
	name, text, hasValue := strings.Cut(operand, "=")
	s := in.slot(strings.ToLower(name))
	switch {
	case given[s.field]:
		abort.Withf("%s is given twice", s.name)
	case s.field == fFunc && !isDigit(text):
		if in.f[fFunc] = slices.Index(funcNames, strings.ToUpper(text)); in.f[fFunc] < 0 {
			abort.Withf("unknown function %q%s", text, spell.HintOrList(strings.ToUpper(text), funcNames))
		}
	case hasValue:
		value, err := parseInt(text)
		if err != nil {
			abort.Withf("%s: %w", s.name, err)
		}
		in.f[s.field] = value
	case s.isFlag():
		in.f[s.field] = 1
	default:
		abort.Withf("%s needs a value, as in %s=0", s.name, s.name)
	}
	given[s.field] = true
}

func (in *instruction) slot(name string) slot {
	own := slots[in.op]
	i := slices.IndexFunc(own, func(s slot) bool {
		return s.name == name || s.name == spellings[name] || spellings[s.name] == name && name != ""
	})
	if i < 0 {
		abort.Withf("%s has no operand %q%s", mnemonics[in.op], name, spell.HintOrList(name, lists.Map(own, func(s slot) string { return s.name })))
	}
	return own[i]
}

func isDigit(text string) bool { return text != "" && text[0] >= '0' && text[0] <= '9' }

// parseInt reads a decimal or hexadecimal number. A leading zero does not make it octal.
func parseInt(text string) (int, error) {
	digits, base := strings.ToLower(text), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, 48)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number from 0 to 2^48, such as 96 or 0x60", text)
	}
	return int(n), nil
}

func (in instruction) encode() (uint64, error) {
	word := uint64(in.op) << opcodeLow
	for _, s := range slots[in.op] {
		value, most := in.f[s.field], 1<<s.bits-1
		if s.field == fFunc {
			most = len(funcNames) - 1
		}
		if value < 0 || value > most {
			return 0, fmt.Errorf("%s of %s must be from 0 to %d, not %d", s.name, mnemonics[in.op], most, value)
		}
		word |= uint64(value) << s.low
	}
	return word, nil
}

// Decode returns the text that [Encode] turns into the word. It refuses reserved codes and bits.
func Decode(word uint64) (string, error) {
	in, err := decode(word)
	if err != nil {
		return "", err
	}
	return in.String(), nil
}

func decode(word uint64) (instruction, error) {
	in := instruction{op: opcode(word >> opcodeLow)}
	if in.op > opCVO {
		return in, fmt.Errorf("word %#016x has the reserved opcode %d", word, in.op)
	}
	rest := word &^ (0xf << opcodeLow)
	for _, s := range slots[in.op] {
		mask := uint64(1)<<s.bits - 1
		in.f[s.field], rest = int(word>>s.low&mask), rest&^(mask<<s.low)
	}
	switch {
	case rest != 0:
		return in, fmt.Errorf("word %#016x sets the reserved bits %#x of %s", word, rest, mnemonics[in.op])
	case in.f[fFunc] >= len(funcNames):
		return in, fmt.Errorf("word %#016x has the reserved function %d", word, in.f[fFunc])
	}
	return in, nil
}

// String leaves out flags that are clear, and operands that are zero and without effect.
func (in instruction) String() string {
	b := []byte(mnemonics[in.op])
	for _, s := range slots[in.op] {
		value := in.f[s.field]
		idle := s.isFlag() || s.field == fLanes || s.field == fAux || s.field == fSrc && in.has(fFrom) || s.field == fDest && in.has(fTo)
		switch {
		case s.field == fFunc:
			b = append(append(b, ' '), funcNames[value]...)
		case value == 0 && idle:
		case s.isFlag():
			b = append(append(b, ' '), s.name...)
		default:
			b = fmt.Appendf(b, " %s=%d", s.name, value)
		}
	}
	return string(b)
}

func (in instruction) has(f field) bool { return in.f[f] != 0 }
