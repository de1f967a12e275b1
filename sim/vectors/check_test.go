package vectors

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"npulab/internal/lists"
	"npulab/npu"
)

func hexWords(data []byte, width int) (words []string) {
	for word := range slices.Chunk(data, width) {
		word = append(slices.Clone(word), make([]byte, width-len(word))...)
		slices.Reverse(word)
		words = append(words, hex.EncodeToString(word))
	}
	return words
}

func fails(t *testing.T, dir string, want string, files ...string) *Report {
	t.Helper()
	r, err := Check(dir, files)
	if text := fmt.Sprint(r, err); err == nil && r.Passed || !strings.Contains(text, want) {
		t.Errorf("got %s, want a failure with %q", text, want)
	}
	return r
}

func TestDumpsInEveryForm(t *testing.T) {
	p, feed := compileFor("nvdla-small")
	b, _ := replay(t, p, feed)
	memory := b.memories[b.GlobalMemory]
	words := hexWords(memory, 4)
	plain := strings.Join(words, "\n") + "\n"
	each := func(format func(i int, word string) string) string {
		return strings.Join(lists.Map(lists.Indices(words), func(i int) string { return format(i, words[i]) }), "")
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plain)) {
		wide = append(wide, byte(unit), 0)
	}
	for name, text := range map[string]string{
		"upper case and CRLF": strings.ToUpper(strings.ReplaceAll(plain, "\n", "\r\n")),
		"comments":            "/* two\nlines */" + each(func(i int, w string) string { return fmt.Sprintf("%s// 0x%08x\n", w, i) }),
		"backwards":           each(func(i int, _ string) string { return fmt.Sprintf("@%X %s\n", len(words)-1-i, words[len(words)-1-i]) }),
		"underscores":         each(func(_ int, w string) string { return w[:4] + "_" + w[4:] + " " }),
		"no leading zeros":    each(func(_ int, w string) string { return strings.TrimLeft(w[:7], "0") + w[7:] + "\n" }),
		"unknown past it":     plain + "xxxxxxxx\nzzzzZZZZ\n",
		"bytes":               strings.Join(hexWords(memory, 1), " "),
		"words of 9 bytes":    strings.Join(hexWords(memory, 9), "\n"),
		"UTF-16":              string(wide),
		"raw":                 string(memory),
		"the final image":     string(b.file("final." + b.GlobalMemory + ".hex")),
		"the expected writes": string(b.file("writes.hex")),
	} {
		t.Run(name, func(t *testing.T) { passes(t, b.dir, save(t, "dump.txt", text)) })
	}
	passes(t, b.dir, b.GlobalMemory+"@40="+save(t, "part.bin", string(memory[0x40:])))

	output := string(b.file("output0.hex"))
	passes(t, b.dir, save(t, "output0.hex", output))
	if r := passes(t, b.dir, "y="+save(t, "y.hex", output)); r.Seen != 1 {
		t.Error(r)
	}
	fails(t, b.dir, "wrong in all: 1 element", "y="+save(t, "y.hex", output[:len(output)-9]))

	out := b.Outputs[0].Address / 4
	with := func(i int, word string) string {
		return strings.Join(slices.Replace(slices.Clone(words), i, i+1, word), "\n")
	}
	for text, want := range map[string]string{
		"":                                       "is empty",
		"// nothing\n":                           "no data",
		"@0\n":                                   "no data",
		plain + "00\x00":                         "no hexadecimal number",
		"0\n":                                    "--word-bytes",
		"00 0g\n":                                `line 1: "0g"`,
		"00\n@zz 00\n":                           `line 2: "zz"`,
		plain + "/* cut":                         "not closed",
		plain[:9*out]:                            "the dump lacks it",
		"@ffffff 00000000":                       "the dump lacks it",
		strings.Repeat("xxxxxxxx\n", len(words)): "actual   0xxx",
		with(out, words[out][:7]+"z"):            "element [0 0 0]",
		with(0, "deadbeef"):                      "no instruction changes it",
		string(b.file("initial." + b.GlobalMemory + ".hex")): "differs",
	} {
		fails(t, b.dir, want, save(t, "dump.txt", text))
	}
	right, flipped := save(t, "right.hex", plain), save(t, "flipped.hex", with(out, "deadbeef"))
	for _, files := range [][]string{{flipped, right}, {right, flipped}, {flipped, save(t, "output0.hex", output)}} {
		fails(t, b.dir, "element [0 0 0]", files...)
	}
	fails(t, b.dir, "element [0 0 0]", save(t, "twice.hex", with(out, "deadbeef")+"\n@0\n"+plain))
	passes(t, b.dir, right, "y="+save(t, "long.hex", output+strings.Repeat("ffffffff\n", 8))) // which says nothing of its neighbours
	for _, past := range []string{"00000100", "@100000 00000100"} {
		passes(t, b.dir, save(t, "zero.hex", plain+strings.Replace(past, "00000100", "00000000", 1)))
		fails(t, b.dir, "nor an instruction puts anything there", save(t, "past.hex", plain+past))
		passes(t, b.dir, b.GlobalMemory+"@0="+save(t, "past.hex", plain+past))
	}
	final := strings.Fields(string(b.file("final." + b.GlobalMemory + ".hex")))
	for _, short := range [][]string{words[:len(words)-1], final[:len(final)-1], append([]string{"@1"}, words[1:]...)} {
		fails(t, b.dir, "lacks", save(t, "dump.txt", strings.Join(short, "\n")))
	}
	fails(t, b.dir, "there is no memory", "nowhere="+save(t, "dump.txt", plain))
	fails(t, t.TempDir(), "no manifest.json", save(t, "dump.txt", plain))
	must(0, os.Truncate(filepath.Join(b.dir, "writes.hex"), 10*(writeText+1)))
	fails(t, b.dir, "export the vectors again", save(t, "dump.txt", plain))
}

// A bit of one element is flipped as the bench writes it.
func TestAWrongElementIsNamed(t *testing.T) {
	for _, board := range []string{"ascend-a2", "pccx-v002", "nvdla-small"} {
		p, feed := compileFor(board)
		b, _ := replay(t, p, feed)
		r := rand.New(rand.NewPCG(2, 3))
		writers := slices.DeleteFunc(slices.Clone(b.stream), func(in Instruction) bool { return len(in.Out) != 1 })
		for range 3 {
			in := writers[r.IntN(len(writers))]
			x := &in.Out[0]
			chosen, place := r.IntN(npu.Shape(x.Extent[:]).Len()), element{}
			x.each(b.Layouts, func(at element) {
				if at.number == chosen {
					place = at
				}
			})
			memory := must(b.memory(x.Memory)) + place.copy
			name, l := b.Memories[memory].Name, place.nibble/32*16
			i := slices.IndexFunc(b.writes[in.FirstWrite:], func(w []string) bool { return number(w[1]) == memory && number(w[2]) == l }) + in.FirstWrite
			right, data := b.writes[i][4], littleEndian(b.writes[i][4])
			data[place.nibble%32/2] ^= 1 << (place.nibble % 2 * 4)
			b.writes[i][4] = hexWords(data, 16)[0]

			b.reset()
			var trace []string
			var dump []byte
			for n := range b.stream {
				if trace = append(trace, b.apply(&b.stream[n])...); n == in.Number {
					dump = slices.Clone(b.memories[name])
				}
			}
			b.writes[i][4] = right
			for _, report := range []*Report{
				must(Check(b.dir, []string{save(t, "trace", strings.Join(trace, "\n"))})),
				must(Check(b.dir, []string{name + "=" + save(t, "dump.bin", string(dump))}, Instructions(in.Number+1))),
			} {
				d := report.Difference
				if report.Passed || d == nil || d.Instruction.Number != in.Number || !slices.Equal(d.Index, lists.Unravel(chosen, x.Extent[:])) ||
					d.Wrong != 1 || d.Memory != name || d.Address != place.nibble/2 || number(d.Expected)^number(d.Actual) != 1 ||
					report.Trace && !strings.HasPrefix(trace[d.TraceLine-1], fmt.Sprintf("%s %012x ", name, l)) {
					t.Errorf("%s: element %d of instruction %d is wrong, and the report is: %v", board, chosen, in.Number, report)
				}
			}
		}
	}
}

func TestTraces(t *testing.T) {
	p, feed := compileFor("nvdla-small")
	b, _ := replay(t, p, feed)
	b.reset()
	var all, withoutHost []string
	store := 0 // the last line that the hardware writes
	for i := range b.stream {
		lines := b.apply(&b.stream[i])
		if all = append(all, lines...); !b.stream[i].Host && len(lines) > 0 {
			withoutHost, store = append(withoutHost, lines...), i
		}
	}
	trace := func(lines ...[]string) string {
		return save(t, "trace.txt", strings.Join(slices.Concat(lines...), "\n"))
	}
	elsewhere := func(line string) bool { return !strings.HasPrefix(line, b.GlobalMemory) }
	if r := passes(t, b.dir, trace(slices.DeleteFunc(slices.Clone(all), elsewhere))); len(r.Memories) != 1 || r.Seen == r.Writers || r.WithoutHost {
		t.Errorf("a trace of one memory gives: %v", r)
	}
	if r := passes(t, b.dir, trace(withoutHost)); !r.WithoutHost {
		t.Errorf("a trace with no host gives: %v", r)
	}
	fails(t, b.dir, fmt.Sprintf("instruction %d differs", store), trace(withoutHost[:len(withoutHost)-1]))
	fails(t, b.dir, fmt.Sprintf("instruction %d differs", len(b.stream)-1), trace(all[:len(all)-1]))
	fails(t, b.dir, "the trace lacks it", trace(slices.DeleteFunc(slices.Clone(all), func(line string) bool { return !elsewhere(line) })))
	fails(t, b.dir, fmt.Sprintf("stray: line %d", len(all)+1), trace(all, all[len(all)-1:]))
	fails(t, b.dir, "stray: line 1", trace([]string{b.GlobalMemory + " 0 00"}, withoutHost))
	for line, want := range map[string]string{
		"ddrr 0 00": "there is no memory", "M 0 000": "two for each byte", "M 0 00 3": "strobes", "M 0 00 x": "strobes", "M x 00": "no address", "M 0 00 1 1": "a write is",
		"M 0 00 0": "the trace lacks it",
	} {
		fails(t, b.dir, want, trace([]string{strings.Replace(line, "M", b.GlobalMemory, 1)}))
	}
	passes(t, b.dir, trace([]string{"/*" + strings.Repeat("a long comment\n", 5000) + "*/"}, all))
	passes(t, b.dir, save(t, "trace.txt", "\ufeff"+strings.Join(all, "\r\n")))
	fails(t, b.dir, "give it alone", trace(all), trace(all))
}

// Two instructions write a half of one byte each, and the second must keep the first's.
func TestATraceMustKeepTheOtherHalfOfAByte(t *testing.T) {
	f := openFolder(t.TempDir(), limitError{limit: DefaultLimit})
	defer f.close()
	writes := f.create(writesFile)
	for i := range 2 {
		writes.put((&write{instruction: i, content: content{1 << i, [lineBytes]byte{0x21}}}).appendText(nil))
	}
	f.create(scriptFile)
	f.commit(&Manifest{Format: formatName, FormatVersion: formatVersion, Instructions: 2, GlobalMemory: "m", Memories: []Memory{{Name: "m"}}})
	passes(t, f.dir, save(t, "trace", "m 0 71\nm 0 21\n"))
	fails(t, f.dir, "line 2 of the trace writes the byte at 0x0 of m, and changes the half", save(t, "trace", "m 0 71\nm 0 20\n"))
}

func TestMasksAgreeWithSingleNibbles(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 5))
	random := func() (c content) {
		for i := range c.data {
			c.data[i] = byte(r.Uint32()) & 0x99
		}
		return content{r.Uint32() | r.Uint32(), c.data}
	}
	for range 200 {
		a, b, mask := random(), random(), r.Uint32()
		copied, want, differ := a, a, uint32(0)
		for i := range 2 * lineBytes {
			if (mask&b.mask)>>i&1 != 0 {
				want.setNibble(i, b.nibble(i))
			}
			if judge(&a, &sample{b, wholeLine}, i) != same {
				differ |= 1 << i
			}
		}
		if copied.copyFrom(&b, mask); copied != want || a.differences(&b) != differ {
			t.Fatalf("%x and %x under %x give %x, and differ at %x", a, b, mask, copied, a.differences(&b))
		}
	}
}

func TestTheFirstInstructionsAreThoseOfTheWhole(t *testing.T) {
	for _, board := range []string{"xc7z020", "pccx-v002"} {
		p, feed := compileFor(board)
		whole, _ := replay(t, p, feed)
		part, _ := replay(t, p, feed, Instructions(40))
		if part.Whole || len(part.stream) != 40 || len(part.Outputs) > 0 || !bytes.HasPrefix(whole.file("writes.hex"), part.file("writes.hex")) {
			t.Errorf("%s: the export of %d instructions is not the start of the whole", board, len(part.stream))
		}
	}
}

func FuzzDump(f *testing.F) {
	for _, seed := range []string{"@10 00ff_AAxz // a\n/* b\n*/ 1\r\n", "0", "/*", "@"} {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, width uint8) {
		_ = parseDump(text, int(width), func(address int, digits []byte) {
			if address < 0 || len(digits)%2 != 0 || slices.Max(digits) > unknown {
				t.Errorf("%v at %d", digits, address)
			}
		})
	})
}

func FuzzTrace(f *testing.F) {
	for _, seed := range []string{"dram 0f 00ffxx 5 # a\n", "sram.1,0x10,ab", string((&write{content: content{mask: 6}}).appendText(nil))} {
		f.Add(seed)
	}
	m := &Manifest{Memories: []Memory{{Name: "dram"}, {Name: "sram.1"}}}
	f.Fuzz(func(t *testing.T, text string) {
		m.isTrace(text)
		_ = m.parseTrace(strings.Lines(text), func(_ int, l line, e sample) {
			if l.address < 0 || l.address%lineBytes != 0 || l.memory >= len(m.Memories) || e.mask&^e.present != 0 {
				t.Errorf("%v at %v", e, l)
			}
		})
		if w, known, ok := parseWrite(text); ok && known == wholeLine && !strings.EqualFold(string(w.appendText(nil)), text+"\n") {
			t.Errorf("it reads back as %s", w.appendText(nil))
		}
	})
}

func FuzzManifestAndInstruction(f *testing.F) {
	f.Add(`{"format":"npulab vectors","format_version":1,"global_memory":"m","memories":[{"name":"m"},{"name":"n"}],`+
		`"layouts":[{"axes":[{"size":1},{"size":1},{"size":4,"digits":[{"size":2,"stride":1},{"size":2,"stride":2}]}]}]}`,
		`{"out":[{"memory":"m","type":"i4","extent":[1,2,3],"layout":0,"ring":3},{"memory":"m","type":"f32","extent":[1,2,3],"copies":2,"split":true}]}`)
	f.Fuzz(func(t *testing.T, manifest, instruction string) {
		m, err := parseManifest([]byte(manifest))
		if err != nil {
			return
		}
		in, err := m.parseInstruction([]byte(instruction))
		for i := 0; err == nil && i < len(in.Out); i++ {
			if x := &in.Out[i]; slices.Max(x.Extent[:]) < 64 {
				x.each(m.Layouts, func(at element) {
					if at.copy >= len(m.Memories) {
						t.Errorf("an element lies in copy %d", at.copy)
					}
				})
			}
		}
	})
}
