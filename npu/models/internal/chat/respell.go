package chat

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// whitespace is all that Python's strip takes away.
const whitespace = " \t\n\v\f\r\x1c\x1d\x1e\x1f\u0085\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"

const stringPattern = `(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')`

var (
	tagStart   = regexp.MustCompile(`\{([{%#])([-+]?)`)
	commentEnd = regexp.MustCompile(`([-+]?)#\}`)
	rawStart   = regexp.MustCompile(`^\s*raw\s*(?:-%\}\s*|%\})`)
	rawEnd     = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)
	oneString  = regexp.MustCompile(`(?s)` + stringPattern)
	// codeToken finds what has to be respelled in a tag, and what may end it.
	codeToken = regexp.MustCompile(`(?s)` + stringPattern + `(?:\s*` + stringPattern + `)*|\.[lr]?strip\(\s*\)|\|\s*trim\b\s*\(?|[-+]?%\}|-?\}|\{`)
	escape    = regexp.MustCompile(`(?s)\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-7]{3}|.)`)
)

// respell writes a template so that the library reads it as transformers does. The library has other rules for the
// whitespace around tags, so the text between them is trimmed here and becomes strings. It also knows few of Python's
// escapes, and strips fewer characters. Each tag stays on its line, for the sake of errors.
func respell(source string) (string, error) {
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	var out strings.Builder
	for at, line, written := 0, 0, 0; at < len(source); {
		rest, tag := source[at:], tagStart.FindStringSubmatchIndex(source[at:])
		if tag == nil {
			return out.String() + "{{" + quote(rest) + "}}", nil
		}
		kind, code, after := rest[tag[2]], "", ""
		text := trimBefore(rest[:tag[0]], kind, rest[tag[4]:tag[5]], at == 0 || source[at-1] == '\n')
		line += strings.Count(rest[:tag[0]], "\n")
		fmt.Fprintf(&out, "{{%s%s}}", quote(text), strings.Repeat("\n", line-written))

		inside, length := rest[tag[1]:], -1
		if raw := rawStart.FindString(inside); kind == '%' && raw != "" {
			if end := rawEnd.FindStringSubmatchIndex(inside); end != nil {
				code = "{{" + quote(trimBefore(inside[len(raw):end[0]], kind, inside[end[2]:end[3]], strings.HasSuffix(raw, "\n"))) + "}}"
				after, length = inside[end[4]:end[5]], end[1]
			}
		} else if kind != '#' {
			code, after, length = respellCode(inside, kind)
		} else if end := commentEnd.FindStringSubmatchIndex(inside); end != nil {
			after, length = inside[end[2]:end[3]], end[1]
		}
		if length < 0 {
			return "", fmt.Errorf("the tag on line %d is never closed", line+1)
		}
		out.WriteString(code)
		next := len(source) - len(trimAfter(inside[length:], kind, after))
		at, line, written = next, line+strings.Count(source[at+tag[0]:next], "\n"), line+strings.Count(code, "\n")
	}
	return out.String(), nil
}

// trimBefore is Jinja's lstrip_blocks, for the text before a tag of some kind that opens with some sign.
func trimBefore(text string, kind byte, sign string, startsLine bool) string {
	last := strings.LastIndexByte(text, '\n') + 1
	switch {
	case sign == "-":
		return strings.TrimRight(text, whitespace)
	case sign == "" && kind != '{' && (last > 0 || startsLine) && strings.Trim(text[last:], whitespace) == "":
		return text[:last]
	}
	return text
}

// trimAfter is Jinja's trim_blocks.
func trimAfter(text string, kind byte, sign string) string {
	switch {
	case sign == "-":
		return strings.TrimLeft(text, whitespace)
	case sign == "" && kind != '{':
		return strings.TrimPrefix(text, "\n")
	}
	return text
}

// respellCode takes what follows the start of a tag. It returns the whole tag, the sign that closes it, and the length read, or -1.
func respellCode(source string, kind byte) (tag, sign string, length int) {
	var code strings.Builder
	for at, depth := 0, 0; ; {
		found := codeToken.FindStringIndex(source[at:])
		if found == nil {
			return "", "", -1
		}
		token := source[at+found[0] : at+found[1]]
		code.WriteString(source[at : at+found[0]])
		switch at += found[1]; {
		case token[0] == '"' || token[0] == '\'':
			token = quote(unquote(token))
		case token[0] == '.':
			token = token[:strings.IndexByte(token, '(')+1] + quote(whitespace) + ")"
		case token[0] == '|':
			if !strings.HasSuffix(token, "(") {
				token += "(" + quote(whitespace) + ") "
			}
		case token == "{":
			depth++
		case depth > 0: // The space keeps two braces from closing the tag.
			depth, token = depth-1, token+" "
		case kind == '%' && strings.HasSuffix(token, "%}"):
			return "{% " + code.String() + " %}", strings.TrimSuffix(token, "%}"), at
		case kind == '{' && strings.HasPrefix(source[at:], "}") && !strings.Contains(token, "%"):
			return "{{ " + code.String() + " }}", strings.TrimSuffix(token, "}"), at + 1
		}
		code.WriteString(token)
	}
}

// unquote reads strings that follow one another as one.
func unquote(literals string) string {
	var joined strings.Builder
	for _, literal := range oneString.FindAllString(literals, -1) {
		joined.WriteString(escape.ReplaceAllStringFunc(literal[1:len(literal)-1], func(sequence string) string {
			switch sequence[1] {
			case '\'':
				return "'"
			case '\n':
				return ""
			}
			if r, _, _, err := strconv.UnquoteChar(sequence, '"'); err == nil {
				return string(r)
			}
			return sequence
		}))
	}
	return joined.String()
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func quote(text string) string { return `"` + escaper.Replace(text) + `"` }
