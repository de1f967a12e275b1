package pccx

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// golden words come from pccx's own C driver and its Python program generator.
var golden = []struct {
	text string
	word uint64
}{
	{"MEMSET bank=0 index=3 a=1 b=1 c=9", 0x3030001000100090},
	{"MEMSET bank=1 index=63 a=1 b=16384 c=2048", 0x37F0001400008000},
	{"MEMCPY from=1 to=0 dest=100 shape=3", 0x2800C80000000006},
	{"MEMCPY from=0 to=1 src=896 shape=3", 0x2400000380000006},
	{"GEMM dest=512 src=300 w_scale size=1 shape=3 lanes=4", 0x10100004B0804320},
	{"GEMV dest=768 src=400 accm size=2 shape=9 lanes=4", 0x0018000641008920},
	{"GEMV dest=256 findemax shape=1", 0x0008000002000100},
	{"GEMM dest=131071 src=131071 findemax accm w_scale size=63 shape=63 lanes=31", 0x1FFFFFFFFF8FFFF8},
	{"CVO REDUCE_SUM src=768 dst=896 length=64", 0x45018000E0001000},
	{"CVO EXP src=256 dst=512 length=2048 sub_emax async", 0x4000800080020021},
	{"CVO SCALE src=512 dst=1024 length=257 recip_scale", 0x4601000100004050},
	{"CVO GELU src=4096 dst=8192 length=2048 accm", 0x4208000800020008},
	{"CVO RECIP src=131071 dst=131071 length=65535 sub_emax recip_scale accm async", 0x47FFFFFFFFFFFFF9},
	{"MEMCPY from=1 to=0 dest=114687 src=4660 aux=43981 shape=63 async", 0x2B7FFE123455E6FF},
}

func TestGoldenEncodings(t *testing.T) {
	for _, g := range golden {
		for _, text := range []string{g.text, strings.ToLower(g.text), strings.ReplaceAll(g.text, " ", ", ")} {
			if word, err := Encode(text); word != g.word || err != nil {
				t.Errorf("%s is %#016x (%v), want %#016x", text, word, err, g.word)
			}
		}
		text, err := Decode(g.word)
		if want := strings.Replace(g.text, "dest=256 findemax", "dest=256 src=0 findemax size=0", 1); text != want || err != nil {
			t.Errorf("%#016x is %q (%v), want %q", g.word, text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, g := range golden {
		f.Add(g.word)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		f.Add(random.Uint64() &^ (1<<63 | 0x700006))
	}
	f.Fuzz(func(t *testing.T, word uint64) {
		if text, err := Decode(word); err == nil {
			if again, err := Encode(text); again != word || err != nil {
				t.Errorf("%#016x is %q, which is %#016x (%v)", word, text, again, err)
			}
		}
	})
}

func TestAssemblerErrors(t *testing.T) {
	for line, want := range map[string]string{
		"GEMN dest=1":                    `did you mean "GEM`,
		"GEMV dets=1":                    `did you mean "dest"`,
		"GEMV dest=131072":               "dest of GEMV must be from 0 to 131071",
		"GEMV dest=-1":                   "not a whole number",
		"GEMV dest":                      "needs a value",
		"GEMV async":                     `GEMV has no operand "async"`,
		"GEMV src=1 src=2":               "given twice",
		"CVO TANH src=0":                 `unknown function "TANH"`,
		"CVO src=0":                      "needs a function",
		"CVO func=8":                     "from 0 to 7",
		"0x5000000000000000":             "reserved opcode 5",
		"0000000000000001":               "reserved bits 0x1",
		"0x4800000000000000":             "reserved function 8",
		".arary x":                       `did you mean ".array"`,
		".array x bf17 4":                "unknown element type",
		".array x bf16 4x0":              "not a shape",
		".array x bf16 1x2x3x4":          "at most 3 axes",
		".array x bf16 [4:":              "stride",
		".dma":                           "names no array",
		".dma x[4:2]":                    "not an index",
		".weights w s t":                 ".weights W SCALES",
		".version 2":                     "reads up to 1",
		".array x i8 2147483647x9999999": "layout",
	} {
		_, err := Assemble("k.pccx", "; first\n\n"+line+"\n")
		if err == nil || !strings.HasPrefix(err.Error(), "k.pccx:3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 3 and %q", line, err, want)
		}
	}
}

func TestAssemblerReadsTextAsPeopleWriteIt(t *testing.T) {
	l, err := Assemble("k", "\ufeff# by hand\r\n\tgemv  dst = 0x100, FINDEMAX, shape_ptr=01 // why\r\n0008000002000100\r\n.ARRAY y\u00a0BF16 4 X 8 AT 0X40")
	if err != nil {
		t.Fatal(err)
	}
	if words := l.Words(); len(words) != 2 || words[0] != golden[6].word || words[1] != words[0] || !strings.Contains(l.String(), ".array y bf16 4x8 at 0x40") {
		t.Errorf("got\n%v", l)
	}
}
