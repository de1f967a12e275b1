package vectors

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"npulab/internal/abort"
	"npulab/internal/fileio"
	"npulab/internal/memory"
)

// checker holds a testbench's files against a folder of vectors. Its methods abort on a fault.
type checker struct {
	*Manifest
	settings
	memories map[string]int
	report   Report
	// seen marks the instructions of which some write was compared.
	seen map[int]bool
}

// Check compares what a testbench wrote with the vectors in dir, and finds the first instruction that differs. An error
// means that nothing could be compared; a difference is in the report.
//
// The files are one trace of writes, or dumps of memories. A dump is of global memory from address 0, unless
// it is named as "MEMORY=FILE" or "MEMORY@ADDRESS=FILE", with the address of its first byte in hexadecimal.
// "OUTPUT=FILE" is a dump of one of the model's outputs.
func Check(dir string, files []string, opts ...Option) (_ *Report, err error) {
	defer abort.Catch(&err)
	defer memory.BeginGuard().End(&err)
	c := &checker{Manifest: abort.Must(readManifest(dir)), settings: newSettings(opts), seen: map[int]bool{}}
	c.memories = c.numbers()
	switch {
	case len(files) == 0:
		return nil, errors.New("give a dump or a trace to check")
	case c.wordBytes < 0 || c.wordBytes > mostWordBytes:
		return nil, fmt.Errorf("a word cannot have %d bytes; give from 1 to %d", c.wordBytes, mostWordBytes)
	case c.instructions < 1:
		return nil, fmt.Errorf("expect at least one instruction to have run, not %d", c.instructions)
	}
	var dumps []dump
	for _, name := range files {
		d, named := c.placeDump(name)
		f, err := fileio.Open(d.path)
		d.check(err)
		defer f.Close()
		if lines := c.readDump(&d, f); lines != nil {
			if len(files) > 1 || named {
				return nil, fmt.Errorf("%s is a trace, which names its own memories; give it alone", d.path)
			}
			c.checkTrace(d.path, lines)
			return c.finish(), nil
		}
		dumps = append(dumps, d)
	}
	c.checkDumps(dumps)
	return c.finish(), nil
}

func (c *checker) finish() *Report {
	c.report.Passed, c.report.Seen = c.report.Difference == nil && c.report.Stray == "" && c.report.Short == "", len(c.seen)
	return &c.report
}

// dump is a file of a testbench's. It is raw if it is named as such, or is not text.
type dump struct {
	path            string
	memory, address int
	placed          bool  // at an address that the user gave
	output          *Port // if it is of that alone
	text            string
	raw             []byte
}

// placeDump finds from an argument which file it names, and what that is of.
func (c *checker) placeDump(name string) (d dump, named bool) {
	d = dump{path: name, memory: c.memories[c.GlobalMemory]}
	place, path, named := strings.Cut(name, "=")
	if _, err := os.Stat(name); err == nil {
		named = false
	}
	output := slices.IndexFunc(c.Outputs, func(out Port) bool { return named && out.Name == place || !named && out.File == filepath.Base(name) })
	if _, isMemory := c.memories[place]; output >= 0 && (!named || !isMemory) {
		d.output = &c.Outputs[output]
		d.memory, d.address, d.placed = abort.Must(c.memory(d.output.Memory)), d.output.Address, true
	} else if named {
		memory, address, placed := strings.Cut(place, "@")
		if d.memory = abort.Must(c.memory(memory)); placed {
			d.address, d.placed = abort.Must(parseAddress(address)), true
		}
	}
	if named {
		d.path = path
	}
	return d, named
}

func (d *dump) check(err error) {
	if err != nil {
		abort.Withf("cannot read %s: %w", d.path, fileio.Cause(err))
	}
}

// readDump gives a dump its bytes or its text. Of a trace it returns the lines, which are read as they are needed.
func (c *checker) readDump(d *dump, f *os.File) (trace iter.Seq[string]) {
	r := bufio.NewReaderSize(f, 1<<16)
	head, err := r.Peek(r.Size())
	if !errors.Is(err, io.EOF) {
		d.check(err)
	} else if len(head) == 0 {
		abort.Withf("%s is empty; did the testbench run to its end?", d.path)
	}
	raw := strings.EqualFold(filepath.Ext(d.path), ".bin") || isRaw(head)
	plain := head[0] < utf8.RuneSelf && bytes.Contains(head, []byte("\n")) && !bytes.Contains(head, []byte{0}) // so it needs no decoding
	if !raw && plain && c.isTrace(string(head[:bytes.LastIndexByte(head, '\n')])) {
		return c.linesOf(d.path, r)
	}
	size := 0
	if info, err := f.Stat(); err == nil {
		size = int(info.Size())
	}
	data, err := readAll(r, size)
	switch d.check(err); {
	case raw:
		d.raw = data
	case plain:
		d.text = asString(data)
	default:
		d.text = fileio.AsText(data)
	}
	if c.isTrace(d.text) {
		return strings.Lines(d.text)
	}
	return nil
}

// asString makes no copy, so the string holds only while the bytes do.
func asString(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// mostLines and mostLineBytes bound a text that is read line by line, which may be a pipe with no end.
const (
	mostLines     = 1 << 30
	mostLineBytes = 1 << 30
)

// linesOf yields the lines of a file. Each holds only until the next.
func (c *checker) linesOf(name string, r io.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 1<<16), mostLineBytes)
		for n := 1; lines.Scan() && yield(asString(lines.Bytes())); n++ {
			if n == mostLines {
				abort.Withf("%s has too many lines; check a range of calls at a time", name)
			} else if n%4096 == 0 {
				abort.Check(c.ctx.Err())
			}
		}
		if err := lines.Err(); err != nil {
			abort.Withf("cannot read %s: %w", name, fileio.Cause(err))
		}
	}
}

// isRaw reports whether a file has a zero byte near its start, and no lines of text before that.
func isRaw(data []byte) bool {
	before, _, found := strings.Cut(fileio.AsText(data[:min(len(data), 1<<16)]), "\x00")
	return found && (len(before) < 16 || !strings.Contains(before, "\n") || !utf8.ValidString(before))
}

// mostDumpBytes bounds a dump, which may be a pipe with no end.
const mostDumpBytes = 4 << 30

func readAll(r io.Reader, size int) (data []byte, _ error) {
	for room := max(size+1, 1<<16); room <= mostDumpBytes; room *= 2 {
		grown, err := memory.Make[byte](room)
		if err != nil {
			return nil, err
		}
		n, err := io.ReadFull(r, grown[copy(grown, data):])
		if data = grown[:len(data)+n]; errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return data, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("it is larger than 4 GiB; check a range of calls at a time")
}

// eachWrite visits the writes of the instructions before end, and counts those that have any in the report.
func (c *checker) eachWrite(end int, visit func(*write)) {
	c.read(writesFile, func(r *bufio.Reader) {
		n, writers, w := 0, 0, write{instruction: none}
		for text := range c.linesOf(writesFile, r) {
			next, known, ok := parseWrite(text)
			if n++; !ok || known != wholeLine || next.memory >= len(c.Memories) {
				abort.Withf("line %d of %s is no write; export the vectors again", n, writesFile)
			}
			if next.instruction >= end {
				break
			}
			writers, w = writers+bit(next.instruction != w.instruction), next
			visit(&w)
		}
		c.report.Writers = max(c.report.Writers, writers)
	})
}

// eachInstruction decodes those lines of instructions.jsonl that are wanted.
func (c *checker) eachInstruction(wanted func(number int, line string) bool, visit func(*Instruction)) {
	c.read(scriptFile, func(r *bufio.Reader) {
		number := none
		for text := range c.linesOf(scriptFile, r) {
			if number++; !wanted(number, text) {
				continue
			}
			in, err := c.parseInstruction([]byte(text))
			if err != nil {
				abort.Withf("line %d of %s: %w; export the vectors again", number+1, scriptFile, err)
			}
			visit(in)
		}
	})
}

func (c *checker) instruction(number int) (in *Instruction) {
	c.eachInstruction(func(n int, _ string) bool { return n == number }, func(found *Instruction) { in = found })
	if in == nil {
		abort.Withf("%s has no instruction %d; export the vectors again", scriptFile, number)
	}
	return in
}

// mostElements bounds an operand, so that a damaged one ends in an error.
const mostElements = 1 << 34

func (m *Manifest) parseInstruction(text []byte) (*Instruction, error) {
	in := new(Instruction)
	if err := json.Unmarshal(text, in); err != nil {
		return nil, err
	}
	outside := func(i *int, n int) bool { return i != nil && (*i < 0 || *i >= n) }
	bad := outside(in.Operation, len(m.Operations))
	for _, x := range append(in.Out[:len(in.Out):len(in.Out)], in.In...) {
		memory, err := m.memory(x.Memory)
		bad = bad || err != nil && x.Memory != "" || x.Copies < 0 || x.Copies > len(m.Memories)-memory || x.Split && x.Copies < 1 ||
			x.Type == 0 || outside(x.Layout, len(m.Layouts)) || min(x.Extent[0], x.Extent[1], x.Extent[2]) < 0 ||
			float64(x.Extent[0]+1)*float64(x.Extent[1]+1)*float64(x.Extent[2]+1) > mostElements
	}
	if bad {
		return nil, errors.New("it does not go with the manifest")
	}
	return in, nil
}
