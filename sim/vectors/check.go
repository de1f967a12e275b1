package vectors

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	// writers marks the instructions that write, and seen those of which something was compared.
	writers, seen map[int]bool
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
	c := &checker{Manifest: abort.Must(readManifest(dir)), settings: newSettings(opts), writers: map[int]bool{}, seen: map[int]bool{}}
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
		d, named := c.openDump(name)
		if d.raw == nil && c.isTrace(d.text) {
			if len(files) > 1 || named {
				return nil, fmt.Errorf("%s is a trace, which names its own memories; give it alone", d.path)
			}
			c.checkTrace(d.path, d.text)
			return c.finish(), nil
		}
		dumps = append(dumps, d)
	}
	c.checkDumps(dumps)
	return c.finish(), nil
}

func (c *checker) finish() *Report {
	c.report.Passed, c.report.Writers, c.report.Seen = c.report.Difference == nil && c.report.Stray == "" && c.report.Short == "", len(c.writers), len(c.seen)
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

func (c *checker) openDump(name string) (d dump, named bool) {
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
	data, err := readAll(d.path)
	if err != nil {
		abort.Withf("cannot read %s: %w", d.path, fileio.Cause(err))
	}
	if len(data) == 0 {
		abort.Withf("%s is empty; did the testbench run to its end?", d.path)
	}
	if strings.EqualFold(filepath.Ext(d.path), ".bin") || isRaw(data) {
		d.raw = data
	} else if data[0] < utf8.RuneSelf && bytes.Contains(data, []byte("\n")) { // no byte order mark, and a trace may be gigabytes
		d.text = unsafe.String(&data[0], len(data))
	} else {
		d.text = fileio.AsText(data)
	}
	return d, named
}

// isRaw reports whether a file has a zero byte near its start, and no lines of text before that.
func isRaw(data []byte) bool {
	before, _, found := strings.Cut(fileio.AsText(data[:min(len(data), 1<<16)]), "\x00")
	return found && (len(before) < 16 || !strings.Contains(before, "\n") || !utf8.ValidString(before))
}

// mostDumpBytes bounds a file that is checked, which may be a pipe with no end.
const mostDumpBytes = 4 << 30

func readAll(path string) ([]byte, error) {
	f, err := fileio.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var data []byte
	for room := 1 << 16; room <= mostDumpBytes; room *= 2 {
		if info, err := f.Stat(); err == nil && info.Size() >= int64(room) {
			room = int(min(info.Size(), mostDumpBytes)) + 1
		}
		grown, err := memory.Make[byte](room)
		if err != nil {
			return nil, err
		}
		n, err := io.ReadFull(f, grown[copy(grown, data):])
		if data = grown[:len(data)+n]; errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return data, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("it is larger than 4 GiB; check a range of calls at a time")
}

// eachWrite visits the writes of the instructions before end.
func (c *checker) eachWrite(end int, visit func(*write)) {
	c.read(writesFile, func(r *bufio.Reader) {
		for lines, n := bufio.NewScanner(r), 1; lines.Scan(); n++ {
			w, ok := parseWrite(lines.Text())
			if !ok || w.memory >= len(c.Memories) {
				abort.Withf("line %d of %s is no write; export the vectors again", n, writesFile)
			}
			if w.instruction >= end {
				return
			}
			if visit(&w); n%4096 == 0 {
				abort.Check(c.ctx.Err())
			}
		}
	})
}

// eachInstruction decodes those lines of instructions.jsonl that are wanted.
func (c *checker) eachInstruction(wanted func(number int, line []byte) bool, visit func(*Instruction)) {
	c.read(scriptFile, func(r *bufio.Reader) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, 1<<30)
		for number := 0; lines.Scan(); number++ {
			if !wanted(number, lines.Bytes()) {
				continue
			}
			in, err := c.parseInstruction(lines.Bytes())
			if err != nil {
				abort.Withf("line %d of %s: %w; export the vectors again", number+1, scriptFile, err)
			}
			visit(in)
		}
	})
}

func (c *checker) instruction(number int) (in *Instruction) {
	c.eachInstruction(func(n int, _ []byte) bool { return n == number }, func(found *Instruction) { in = found })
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
