package pccx

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/fileio"
	"npulab/internal/spell"
	"npulab/internal/version"
	"npulab/npu"
	"npulab/npu/internal/tiletext"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// Assemble reads a listing. A line may also be a bare word in hexadecimal, so
// that printing the result disassembles. Errors name the file and the line.
func Assemble(file, text string) (*Listing, error) {
	text, err := fileio.DecodeText([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	l, number := &Listing{file: file}, 0
	for line := range strings.Lines(text) {
		number++
		line, comment := cutComment(line)
		s, err := parseLine(strings.Join(strings.Fields(line), " "))
		if s != nil && len(l.steps) == maxSteps {
			err = fmt.Errorf("a listing may have at most %d lines", maxSteps)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, number, err)
		}
		if s != nil {
			s.line, s.comment = number, comment
			l.steps = append(l.steps, *s)
		}
	}
	return l, nil
}

func cutComment(line string) (code, comment string) {
	end := len(line)
	for _, mark := range []string{";", "#", "//"} {
		if i := strings.Index(line, mark); i >= 0 && i < end {
			end, comment = i, line[i+len(mark):]
		}
	}
	return strings.TrimSpace(line[:end]), strings.TrimSpace(comment)
}

var (
	directives  = []string{".array", ".dma", ".weights", ".host", ".version"}
	hexWord     = regexp.MustCompile(`^(?i:0x([0-9a-f]{1,16})|([0-9a-f]{16})),?$`)
	aroundEqual = regexp.MustCompile(`\s*=\s*`)
	arrayLine   = regexp.MustCompile(`^(\S+)\s+(\w+)\s+(.+?)(?:\s+(?i:at)\s+(\S+))?$`)
	partText    = regexp.MustCompile(`^(?:(?i:pitch)\s*=\s*(\S+)|=(\S+)|([^\s\[\]=,]+)(?:\s*\[([^\]]*)\])?)[\s,]*`)
	arrayName   = regexp.MustCompile(`^[\pL_][\pL\pN_.]*$`)
)

// parseLine returns nil for a line that adds no step.
func parseLine(line string) (_ *step, err error) {
	defer abort.Catch(&err)
	if line == "" {
		return nil, nil
	}
	if m := hexWord.FindStringSubmatch(line); m != nil {
		word, _ := strconv.ParseUint(m[1]+m[2], 16, 64)
		_, err := decode(word)
		return &step{word: word}, err
	}
	if line[0] != '.' {
		word, err := Encode(aroundEqual.ReplaceAllString(line, "="))
		return &step{word: word}, err
	}
	first, rest, _ := strings.Cut(line, " ")
	directive := strings.ToLower(first)
	switch directive {
	case ".array":
		return &step{array: parseArray(rest)}, nil
	case ".dma":
		return &step{dma: parseParts(rest)}, nil
	case ".weights":
		return &step{weights: parseWeights(rest)}, nil
	case ".host":
		index, err := parseInt(rest)
		return &step{host: &hostCall{index}}, err
	case ".version":
		found, err := strconv.Atoi(rest)
		if err != nil || found < 1 {
			return nil, fmt.Errorf("there is no version %q; write .version %d", rest, listingVersion)
		}
		return nil, version.CheckFormat("the listing", found, listingVersion)
	}
	return nil, fmt.Errorf("unknown directive %q%s", first, spell.HintOrList(directive, directives))
}

func checkName(name string) error {
	if !arrayName.MatchString(name) {
		return fmt.Errorf("%q cannot name an array; start with a letter, and go on with letters, digits, _ and dots", name)
	}
	return nil
}

func parseArray(text string) *array {
	m := arrayLine.FindStringSubmatch(text)
	if m == nil {
		abort.Withf("write an array as in `.array y bf16 4x64`, perhaps followed by `at 0x1000`")
	}
	abort.Check(checkName(m[1]))
	a := &array{name: m[1], dtype: abort.Must(npu.ParseDType(m[2])), layout: parseShape(m[3]), addr: anywhere}
	if len(a.layout.Axes) > tile.MaxRank {
		abort.Withf("an array may have at most %d axes", tile.MaxRank)
	}
	abort.Check(a.layout.Validate())
	if m[4] != "" {
		a.addr = abort.Must(parseInt(m[4]))
	}
	return a
}

func parseShape(text string) layout.Layout {
	if text[0] == '[' {
		return abort.Must(tiletext.Layout(text))
	}
	var shape []int
	for digits := range strings.SplitSeq(strings.ToLower(text), "x") {
		size, err := strconv.Atoi(strings.TrimSpace(digits))
		if err != nil || size < 1 || size > math.MaxInt32 {
			abort.Withf("%q is not a shape, such as 4x64", text)
		}
		shape = append(shape, size)
	}
	return layout.Dense(shape...)
}

func parseParts(text string) *dma {
	d := &dma{}
	for text != "" {
		m := partText.FindStringSubmatch(text)
		if m == nil {
			abort.Withf("%q is not an array, or a box in one such as x[0:2,0:64]", text)
		}
		var err error
		p := part{name: m[3]}
		switch text = text[len(m[0]):]; {
		case m[1] != "":
			if d.pitch, err = parseInt(m[1]); err != nil || d.pitch > 1<<24 {
				abort.Withf("the pitch must be a number of elements, up to 2^24, not %q", m[1])
			}
			continue
		case m[2] != "":
			if p.number, err = strconv.ParseFloat(m[2], 64); err != nil {
				abort.Withf("%q is not a number", m[2])
			}
		default:
			abort.Check(checkName(p.name))
			if m[4] != "" {
				p.box = parseBox(m[4])
			}
		}
		d.parts = append(d.parts, p)
	}
	if len(d.parts) == 0 {
		abort.Withf("the descriptor names no array")
	}
	return d
}

func parseBox(text string) (box []span) {
	for axis := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(axis, ":")
		lo, err := parseInt(strings.TrimSpace(from))
		hi := lo + 1
		if err == nil && isRange {
			hi, err = parseInt(strings.TrimSpace(to))
		}
		if err != nil || hi <= lo {
			abort.Withf("%q is not an index, or a range such as 0:64", axis)
		}
		box = append(box, span{lo, hi})
	}
	return box
}

func parseWeights(text string) *weights {
	d := parseParts(text)
	if len(d.parts) > 2 || d.pitch > 0 || d.parts[0].name == "" {
		abort.Withf("write `.weights W` or `.weights W SCALES`, each an array or a box in one")
	}
	w := &weights{values: d.parts[0]}
	if len(d.parts) == 2 {
		w.scales = &d.parts[1]
	}
	return w
}
