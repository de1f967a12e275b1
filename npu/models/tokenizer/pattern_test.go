package tokenizer

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"
	"unicode"

	"npulab/internal/abort"
	"npulab/test/testenv"
)

func marked(expression, text string) (_ string, err error) {
	defer abort.Catch(&err)
	return newReplacer(&step{Pattern: pattern{Regex: expression}, Content: "·"})(text), nil
}

func TestOnigurumaSyntax(t *testing.T) {
	for _, c := range [][3]string{
		{`[\p{L}&&[^\p{Han}]]+`, "ab日1", "·日1"}, {`[[:alpha:]]+`, "éa1:", "·1:"}, {`[a-c-[b]]`, "", ""},
		{`\p{N}{1,3}+`, "12345", "·"}, {`a{2}?b`, "b", "·"}, {`(?m:a.)`, "a\n", "·"}, {`a(?i)b|c`, "c aC", "c ·"}, {`\h`, "f ", "· "},
		{`(?i:ß)`, "", ""}, {`\pL`, "", ""}, {`(a)\1`, "", ""}, {`(?x) a`, "", ""}, {`\p{Emoji}`, "", ""},
	} {
		if got, err := marked(c[0], c[1]); got != c[2] || (err != nil) != (c[2] == "") {
			t.Errorf("%s on %q gives %q, %v; want %q", c[0], c[1], got, err, c[2])
		}
	}
}

func TestAStuckPatternIsAnError(t *testing.T) {
	defer func(was time.Duration) { matchTimeout = was }(matchTimeout)
	matchTimeout = time.Millisecond
	tok := newTokenizer()
	tok.split = splitByRegex(`(a|aa)+(?=b)`)
	if _, err := tok.TryEncode(strings.Repeat("a", 100)); err == nil || !strings.Contains(err.Error(), "backtracks") {
		t.Errorf("the error is %v", err)
	}
}

const replaceInPython = `
import json, sys
from tokenizers import Regex, normalizers
def marked(expression, text):
    try:
        regex = Regex(expression)
    except Exception:
        return None
    return normalizers.Replace(regex, "·").normalize_str(text)
json.dump([marked(*case) for case in json.load(sys.stdin.buffer)], sys.stdout)`

// Whatever both libraries accept must match alike.
func TestPatternsAgreeWithOniguruma(t *testing.T) {
	python := testenv.Python(t, "tokenizers")
	var cases [][2]string
	var characters []rune
	for r := range rune(0x3400) {
		// Unicode has since made some marks letters or lower case, so the libraries' versions differ on them.
		if r < 0x300 || unicode.In(r, unicode.Lu, unicode.Ll, unicode.Lo, unicode.N, unicode.P, unicode.S, unicode.Z, unicode.Cf, unicode.Devanagari) {
			characters = append(characters, r)
		}
	}
	for _, class := range strings.Fields(`\w \W [\w] [^\W] \s \S \d \h \p{L} \P{N} \p{^Lu} \p{Greek} . \b`) {
		cases = append(cases, [2]string{class, string(characters)})
	}
	for name := range posixClasses {
		cases = append(cases, [2]string{"[[:" + name + ":]]", string(characters)})
	}
	fixed, random := len(cases), rand.New(rand.NewPCG(1, 2))
	draw := func(parts []string, most int) (text string) {
		for range 1 + random.IntN(most) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	inClass := strings.Fields(`a b-s A K é - ^ ] && [ab] [^a] [:alpha:] [:^digit:] \w \W \s \S \d \p{Lu} \P{L} \- \] \x41 \u00e9 \n . $`)
	parts := strings.Fields(`a b s S k é 1 - } ] { . ^ $ | | * + ? *? ++ ?+ {2} {1,2} {,2} {2,} \w \s \d \h \b \B \A \z \Z \n \. \p{L} (?i) (?m) (?-i)`)
	groups := strings.Fields(`( (?: (?i: (?m: (?= (?! (?<= (?<! (?> (?<n>`)
	for range 5000 {
		pieces := append([]string{"[" + draw(inClass, 4) + "]", "[^" + draw(inClass, 3) + "]", draw(groups, 1) + draw(parts, 3) + ")"}, draw(parts, 2), draw(parts, 2))
		cases = append(cases, [2]string{draw(pieces, 3), "x" + draw(strings.Split("aaabbsSßſkKéÉ1²-]}{^. \n\n", ""), 24)})
	}
	input, _ := json.Marshal(cases) // strings always encode
	command := exec.Command(python, "-c", replaceInPython)
	command.Stdin = bytes.NewReader(input)
	out, err := command.Output()
	var want []*string
	if err != nil || json.Unmarshal(out, &want) != nil {
		t.Fatalf("%v\n%.500s", err, out)
	}
	compared := 0
	for i, c := range cases {
		got, err := marked(c[0], c[1])
		if i >= fixed && (err != nil || want[i] == nil) {
			continue
		}
		if compared++; got != *want[i] {
			t.Errorf("%s on %.40q gives %.40q, want %.40q (%v)", c[0], c[1], got, *want[i], err)
		}
	}
	if compared < len(cases)/2 {
		t.Errorf("only %d of %d were compared", compared, len(cases))
	}
}

func FuzzOniguruma(f *testing.F) {
	f.Add(casedWord + `|\p{N}` + afterCased)
	f.Add(`(?i:'s|[[:^digit:]&&\x41-\u00e9]){,2}+$`)
	f.Fuzz(func(t *testing.T, expression string) {
		if translated, err := fromOniguruma(expression); err == nil && len(translated) > 400*len(expression) {
			t.Errorf("%q grows to %d bytes", expression, len(translated))
		}
	})
}
