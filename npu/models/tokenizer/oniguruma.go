package tokenizer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"npulab/internal/abort"
)

// A tokenizer.json has Oniguruma's expressions, and regexp2 reads those of .NET. The same text
// often means different things in the two, so each construct is rewritten, or else refused.
type translator struct {
	rest string
	// caseless is the option i, and dotAll the option m.
	caseless, dotAll bool
	previous         rune // the last literal
	depth            int
}

func fromOniguruma(expression string) (translated string, err error) {
	defer abort.Catch(&err)
	t := &translator{rest: expression}
	if translated = t.alternatives(); t.rest != "" {
		refuse("a ) with no (")
	}
	return translated, nil
}

func refuse(what string) { abort.Withf("it has %s", what) }

func (t *translator) take(prefix string) (ok bool) {
	t.rest, ok = strings.CutPrefix(t.rest, prefix)
	return ok
}

// match takes what an anchored expression matches, and returns its groups, or nil.
func (t *translator) match(syntax *regexp.Regexp) []string {
	groups := syntax.FindStringSubmatch(t.rest)
	if groups != nil {
		t.rest = t.rest[len(groups[0]):]
	}
	return groups
}

// nest counts a group or a class, and returns the function that ends it.
func (t *translator) nest() func() {
	if t.depth++; t.depth > maxSteps {
		refuse("brackets nested too deeply")
	}
	caseless, dotAll := t.caseless, t.dotAll
	return func() { t.depth, t.caseless, t.dotAll = t.depth-1, caseless, dotAll }
}

var (
	groupSyntax    = regexp.MustCompile(`^\((?:\?([:=!>]|<[=!])|\?<\w+>|\?([im]*)(?:-([im]+))?([:)]))?`)
	repeatSyntax   = regexp.MustCompile(`^(?:[*+?][?+]?|\{(\d+),(\d*)\}\??|\{,\d+\}\??|\{\d+\})`)
	posixSyntax    = regexp.MustCompile(`^\[:(\^?)([a-z]+):\]`)
	propertySyntax = regexp.MustCompile(`^\\([pP])\{(\^?)(\w+)\}`)
	codeSyntax     = regexp.MustCompile(`^\\(?:x([0-7][[:xdigit:]])|x\{([[:xdigit:]]{1,6})\}|u([[:xdigit:]]{4}))`)
)

func (t *translator) alternatives() string {
	var out strings.Builder
	for t.rest != "" && t.rest[0] != ')' {
		if t.take("|") {
			t.previous = 0
			out.WriteByte('|')
		} else {
			out.WriteString(t.repeated(t.atom()))
		}
	}
	return out.String()
}

// repeated applies quantifiers. A + after braces repeats them, and a ? after {n} makes that optional.
func (t *translator) repeated(atom string) string {
	for n := 0; ; n++ {
		repeat := t.match(repeatSyntax)
		if repeat == nil {
			return atom
		}
		if n == maxSteps {
			refuse("too many quantifiers in a row")
		}
		if n > 0 {
			atom = "(?:" + atom + ")"
		}
		atom += strings.Replace(repeat[0], "{,", "{0,", 1)
	}
}

// wordCharacters are what \w matches in a class. Outside one, it takes Latin-1's other numbers too.
const (
	alphabetic     = `\p{L}\p{Nl}\p{Other_Alphabetic}`
	wordCharacters = alphabetic + `\p{M}\p{Nd}\p{Pc}`
	word           = `[` + wordCharacters + `²³¹¼½¾]`
)

var atoms = map[string]string{
	`^`: `(?:\A|(?<=\n)(?!\z))`, `$`: `(?=\n|\z)`, `\A`: `\A`, `\z`: `\z`, `\Z`: `\Z`,
	`\w`: word, `\W`: `[^` + word[1:],
	`\b`: `(?:(?<=` + word + `)(?!` + word + `)|(?<!` + word + `)(?=` + word + `))`,
	`\B`: `(?:(?<=` + word + `)(?=` + word + `)|(?<!` + word + `)(?!` + word + `))`,
}

func (t *translator) atom() string {
	for spelling, translated := range atoms {
		if t.take(spelling) {
			refuseCaseFolding(strings.Contains(translated, "[") && t.caseless)
			return translated
		}
	}
	switch {
	case repeatSyntax.MatchString(t.rest):
		refuse("a quantifier with nothing to repeat")
	case t.rest[0] == '(':
		return t.group()
	case t.take("["):
		return t.class().String()
	case t.take("."):
		if t.dotAll {
			return anyCharacter
		}
		return `[^\n]`
	}
	if set, ok := t.namedSet(); ok {
		return set.String()
	}
	r := t.literal()
	pair := strings.ToLower(string([]rune{t.previous, r}))
	refuseCaseFolding(t.caseless && slices.Contains([]string{"ss", "st", "ff", "fi", "fl"}, pair))
	t.previous = r
	return set{members: t.span(r, r)}.String()
}

// refuseCaseFolding refuses the option i where Oniguruma might match one letter with several, as ß with ss.
func refuseCaseFolding(applies bool) {
	if applies {
		refuse("the option i on letters beyond ASCII, or on those of a ligature")
	}
}

func (t *translator) group() string {
	defer t.nest()()
	head := t.match(groupSyntax)
	if head[0] == "(" && (strings.HasPrefix(t.rest, "?") || strings.HasPrefix(t.rest, "*")) {
		refuse(fmt.Sprintf("the group (%.2s", t.rest))
	}
	for letter, option := range map[string]*bool{"i": &t.caseless, "m": &t.dotAll} {
		*option = (*option || strings.Contains(head[2], letter)) && !strings.Contains(head[3], letter)
	}
	inside := t.alternatives()
	// A lone option's group runs to the end of the one around it.
	if head[4] != ")" && !t.take(")") {
		refuse("a ( with no )")
	}
	return "(?" + cmp.Or(head[1], ":") + inside + ")"
}

const anyCharacter = `[\s\S]`

// set is a class of characters: those of one pair of brackets, and those that other expressions match.
type set struct {
	members string
	others  []string
}

func (s set) String() string {
	all := s.others
	if s.members != "" {
		all = append([]string{"[" + s.members + "]"}, all...)
	}
	if len(all) == 1 {
		return all[0]
	}
	return "(?>" + strings.Join(all, "|") + ")"
}

func (s set) complementIf(negated bool) set {
	switch {
	case !negated:
		return s
	case s.others == nil:
		return set{others: []string{"[^" + s.members + "]"}}
	}
	return set{others: []string{"(?:(?!" + s.String() + ")" + anyCharacter + ")"}}
}

// class reads what follows a [.
func (t *translator) class() set {
	defer t.nest()()
	negated := t.take("^")
	s := t.union(t.take("]"))
	for t.take("&&") {
		s = set{others: []string{"(?:(?=" + s.String() + ")" + t.union(false).String() + ")"}}
		refuseCaseFolding(t.caseless)
	}
	if !t.take("]") {
		refuse("a [ with no ]")
	}
	return s.complementIf(negated)
}

func (t *translator) union(withBracket bool) (s set) {
	if withBracket {
		s.members = t.span(']', ']')
	}
	isRange := func() bool { return strings.HasPrefix(t.rest, "-") && !strings.HasPrefix(t.rest, "-]") }
	for t.rest != "" && t.rest[0] != ']' && !strings.HasPrefix(t.rest, "&&") {
		part, isSet := t.namedSet()
		if posix := posixSyntax.FindStringSubmatch(t.rest); !isSet && posix != nil {
			t.take(posix[0])
			part, isSet = t.posix(posix[2]).complementIf(posix[1] != ""), true
		} else if !isSet && t.take("[") {
			part, isSet = t.class(), true
			refuseCaseFolding(t.caseless)
		}
		if !isSet {
			first := t.literal()
			last := first
			if isRange() && t.take("-") {
				if strings.HasPrefix(t.rest, "[") || strings.HasPrefix(t.rest, "&&") {
					refuse("a range with no last character")
				}
				last = t.literal()
			}
			part.members = t.span(first, last)
		}
		if isRange() || withBracket && part.members == t.span('-', '-') {
			refuse("a - that follows a range or a class")
		}
		s.members, s.others = s.members+part.members, append(s.others, part.others...)
	}
	if s.members == "" && s.others == nil {
		refuse("an empty class")
	}
	return s
}

// span writes a range of characters, and under the option i their other cases.
func (t *translator) span(first, last rune) string {
	spell := func(r rune) string { return fmt.Sprintf(`\x{%X}`, r) }
	members := spell(first) + "-" + spell(last)
	refuseCaseFolding(t.caseless && last >= utf8.RuneSelf)
	for r := first; t.caseless && r <= min(last, unicode.MaxASCII); r++ {
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			members += spell(other)
		}
	}
	return members
}

var posixClasses = map[string]string{
	"alpha": alphabetic, "alnum": alphabetic + `\p{Nd}`, "word": wordCharacters, "digit": `\p{Nd}`, "xdigit": `0-9A-Fa-f`,
	"upper": `\p{Lu}\p{Other_Uppercase}`, "lower": `\p{Ll}\p{Other_Lowercase}`, "punct": `\p{P}\p{S}`,
	"space": `\s`, "blank": `\t\p{Zs}`, "cntrl": `\p{Cc}`, "ascii": `\x00-\x7F`,
}

func (t *translator) posix(name string) set {
	if posixClasses[name] == "" {
		refuse("the class [:" + name + ":]")
	}
	refuseCaseFolding(t.caseless && name != "space" && name != "digit")
	return set{members: posixClasses[name]}
}

var shorthands = map[rune]string{'s': "space", 'd': "digit", 'w': "word", 'h': "xdigit"}

// namedSet reads an escape that stands for a class, if there is one.
func (t *translator) namedSet() (set, bool) {
	for letter, name := range shorthands {
		if negated := t.take(`\` + string(unicode.ToUpper(letter))); negated || t.take(`\`+string(letter)) {
			return t.posix(name).complementIf(negated), true
		}
	}
	property := t.match(propertySyntax)
	if property == nil {
		return set{}, false
	}
	// C and Cn hold the characters that are not yet assigned, on which the libraries' tables differ.
	if name := property[3]; unicode.Categories[name] == nil && unicode.Scripts[name] == nil || name == "C" || name == "Cn" {
		refuse("the property " + property[0])
	}
	refuseCaseFolding(t.caseless)
	return set{members: `\p{` + property[3] + `}`}.complementIf((property[1] == "P") != (property[2] != "")), true
}

var controls = map[rune]rune{'t': '\t', 'n': '\n', 'r': '\r', 'f': '\f', 'v': '\v', 'a': '\a', 'e': 0x1b}

func (t *translator) literal() rune {
	if code := t.match(codeSyntax); code != nil {
		n, _ := strconv.ParseInt(code[1]+code[2]+code[3], 16, 32) // it has at most six digits
		return rune(n)
	}
	escaped := t.take(`\`)
	r, size := utf8.DecodeRuneInString(t.rest)
	t.rest = t.rest[size:]
	switch {
	case size == 0:
		refuse("an unfinished escape or range")
	case escaped && controls[r] != 0:
		return controls[r]
	case escaped && r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)):
		refuse(`the escape \` + string(r))
	}
	return r
}
