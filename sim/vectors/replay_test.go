package vectors

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/sim"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// bench is a testbench that knows only the files, as the manual describes them.
type bench struct {
	Manifest
	dir      string
	stream   []Instruction
	writes   [][]string // the fields of each line
	memories map[string][]byte
}

func (b *bench) file(name string) []byte { return must(os.ReadFile(filepath.Join(b.dir, name))) }

func number(digits string) int { return int(must(strconv.ParseUint(digits, 16, 64))) }

func littleEndian(digits string) []byte {
	data := must(hex.DecodeString(digits))
	slices.Reverse(data)
	return data
}

func openBench(dir string) *bench {
	b := &bench{dir: dir}
	must(0, json.Unmarshal(b.file("manifest.json"), &b.Manifest))
	for text := range bytes.Lines(b.file("instructions.jsonl")) {
		b.stream = append(b.stream, Instruction{})
		must(0, json.Unmarshal(text, &b.stream[len(b.stream)-1]))
	}
	for text := range strings.FieldsSeq(string(b.file("writes.hex"))) {
		b.writes = append(b.writes, strings.Split(text, "_"))
	}
	b.reset()
	return b
}

// reset loads the images. What they leave out is not zero, so that nothing can count on that.
func (b *bench) reset() {
	b.memories = map[string][]byte{}
	for _, m := range b.Memories {
		data := make([]byte, m.UsedBytes)
		for i := range min(len(data), 1<<16) {
			data[i] = 0xa5
		}
		if b.memories[m.Name] = data; m.Image != "" {
			b.readHex(m.Image+".hex", data)
		}
	}
}

func (b *bench) readHex(name string, into []byte) {
	at := 0
	for word := range strings.FieldsSeq(string(b.file(name))) {
		if address, ok := strings.CutPrefix(word, "@"); ok {
			at = number(address) * b.WordBytes
		} else {
			at += copy(into[at:], littleEndian(word))
		}
	}
}

// apply makes an instruction's writes, and gives them as lines of a trace.
func (b *bench) apply(in *Instruction) (trace []string) {
	for _, w := range b.writes[in.FirstWrite:][:in.Writes] {
		name, address, mask, data := b.Memories[number(w[1])].Name, number(w[2]), number(w[3]), littleEndian(w[4])
		held, strobes := b.memories[name][address:][:16], 0
		for i := range held {
			bits := byte(mask>>(2*i)&1*0x0f | mask>>(2*i+1)&1*0xf0)
			if held[i] = held[i]&^bits | data[i]&bits; bits != 0 {
				strobes |= 1 << i
			}
		}
		word := slices.Clone(held)
		slices.Reverse(word)
		trace = append(trace, name+" "+w[2]+" "+hex.EncodeToString(word)+" "+strconv.FormatInt(int64(strobes), 16))
	}
	return trace
}

// addAtomically computes a plain row of i32 anew, since the expected writes hold only for the stream's order.
func (b *bench) addAtomically(in *Instruction) (trace []string) {
	x, terms := &in.Out[0], b.fetch(&in.In[0])
	for i := range x.Extent[2] {
		address, term := x.Address+4*i*x.Strides[2], uint32(0)
		for n, nibble := range terms[8*i:][:8] {
			term |= uint32(nibble) << (4 * n)
		}
		sum := binary.LittleEndian.Uint32(b.memories[x.Memory][address:]) + term
		binary.LittleEndian.PutUint32(b.memories[x.Memory][address:], sum)
		trace = append(trace, fmt.Sprintf("%s %x %08x", x.Memory, address, sum))
	}
	return trace
}

// fetch reads an operand through its descriptor, a nibble to a byte.
func (b *bench) fetch(x *Operand) (nibbles []byte) {
	first := slices.IndexFunc(b.Memories, func(m Memory) bool { return m.Name == x.Memory })
	width, copies := x.Type.Bits()/4, [][]byte{[]byte(nil)}
	if first >= 0 {
		copies = lists.Map(b.Memories[first:][:max(x.Copies, 1)], func(m Memory) []byte { return b.memories[m.Name] })
	}
	for n := range x.Extent[0] * x.Extent[1] * x.Extent[2] {
		index := [3]int{n / x.Extent[2] / x.Extent[1], n / x.Extent[2] % x.Extent[1], n % x.Extent[2]}
		data, place, padding := copies[len(copies)-1], x.Start, false
		if x.Split {
			data, index[1] = copies[index[1]%x.Copies], index[1]/x.Copies
		}
		var guards [layout.MaxGuards]int
		for a, i := range index {
			if place += i * x.Strides[a]; x.Layout != nil {
				i += x.Origin[a]
				digits := b.Layouts[*x.Layout].Axes[a].Digits
				for d := len(digits) - 1; d >= 0; d-- {
					for g := range guards {
						guards[g] += i % digits[d].Size * digits[d].Steps[g]
					}
					place, i = place+i%digits[d].Size*digits[d].Stride, i/digits[d].Size
				}
			}
		}
		if x.Layout != nil {
			for g, guard := range b.Layouts[*x.Layout].Guards {
				padding = padding || uint(guards[g]+guard.Start) >= uint(guard.Limit)
			}
		}
		if x.Ring > 0 {
			place %= x.Ring
		}
		for i := range width {
			switch at := 2*x.Address + place*width + i; {
			case first < 0:
				nibbles = append(nibbles, byte(x.Address>>(4*i))&0xf)
			case padding:
				nibbles = append(nibbles, byte(encodeNumber(x.Type, b.Layouts[*x.Layout].Fill)>>(4*i))&0xf)
			default:
				nibbles = append(nibbles, data[at/2]>>(at%2*4)&0xf)
			}
		}
	}
	return nibbles
}

func nibblesOf(data []byte, n int) []byte {
	nibbles := make([]byte, n)
	for i := range nibbles {
		nibbles[i] = data[i/2] >> (i % 2 * 4) & 0xf
	}
	return nibbles
}

// shuffled returns an order in which hardware might run the stream: each queue in turn at random, held back only by its tokens.
func (b *bench) shuffled(t *testing.T, r *rand.Rand) (order []*Instruction) {
	for i, call := range b.Calls {
		end := len(b.stream)
		if i+1 < len(b.Calls) {
			end = b.Calls[i+1].FirstInstruction
		}
		var queues [][]*Instruction
		queueOf, counts := map[string]int{}, map[[2]int]int{}
		for n := call.FirstInstruction; n < end; n++ {
			in := &b.stream[n]
			key := fmt.Sprint(in.Unit, " ", in.Core)
			if _, ok := queueOf[key]; !ok {
				queueOf[key], queues = len(queues), append(queues, nil)
			}
			queues[queueOf[key]] = append(queues[queueOf[key]], in)
		}
		ready := func(q []*Instruction) bool {
			return len(q) > 0 && (q[0].Kind != "wait" || counts[[2]int{q[0].Core, *q[0].Token}]+call.Tokens[*q[0].Token].Initial > 0)
		}
		for len(order) < end {
			r.Shuffle(len(queues), func(i, j int) { queues[i], queues[j] = queues[j], queues[i] })
			q := slices.IndexFunc(queues, ready)
			if q < 0 {
				t.Fatalf("call %d is deadlocked", call.Number)
			}
			for burst := 1 + r.IntN(40); burst > 0 && ready(queues[q]); burst-- {
				in := queues[q][0]
				if order, queues[q] = append(order, in), queues[q][1:]; in.Token != nil {
					counts[[2]int{in.Core, *in.Token}] += map[string]int{"set": 1, "wait": -1}[in.Kind]
				}
			}
		}
	}
	return order
}

// replay exports a run, and plays it back from the files. Each operand, read through its descriptor, must be what the
// simulator read, though the units run in another order; the outputs must be the simulator's; and the check must pass.
func replay(t *testing.T, p *program.Program, feed npu.Feed, opts ...Option) (*bench, []string) {
	t.Helper()
	read := map[[2]int]uint32{}
	e := &exporter{settings: newSettings(append(opts, AllowOverflow())), program: p}
	e.inspect = func(in *Instruction, s *program.Step) {
		for i, x := range s.In {
			overwritten := slices.ContainsFunc(s.Out, func(out program.Operand) bool {
				lo, hi := x.Layout.Span()
				outLo, outHi := out.Layout.Span()
				return out.Memory == x.Memory && x.Addr+x.DType.Bytes(lo) < out.Addr+out.DType.Bytes(outHi) && out.Addr+out.DType.Bytes(outLo) < x.Addr+x.DType.Bytes(hi)
			})
			if !overwritten {
				dense := layout.Whole(make([]byte, x.DType.Bytes(x.Len())+8), x.DType, layout.Dense(x.Extent[:]...))
				new(layout.Copier).Copy(&dense, &x.Region)
				read[[2]int{in.Number, i}] = crc32.ChecksumIEEE(nibblesOf(dense.Data, x.Len()*x.DType.Bits()/4))
			}
		}
	}
	dir := t.TempDir()
	if _, err := e.export(dir, feed); err != nil {
		t.Fatal(err)
	}
	b := openBench(dir)
	for _, m := range b.Memories {
		if device := e.machine.Memory(strings.Split(m.Name, ".")[0]); m.UsedBytes > layout.RoundUp(int(device.Size), e.grain()) && !strings.HasSuffix(m.Name, ".expanded") {
			t.Errorf("%s is used up to %d, and has %d bytes", m.Name, m.UsedBytes, device.Size)
		}
		var segments []byte
		for _, s := range m.Segments {
			segments = append(segments, b.memories[m.Name][s.Address:][:s.Bytes]...)
		}
		if m.Image != "" && !bytes.Equal(segments, b.file(m.Image+".bin")) {
			t.Errorf("the two images of %s differ", m.Name)
		}
	}
	order := lists.Map(lists.Indices(b.stream), func(i int) *Instruction { return &b.stream[i] })
	if b.Stream != "pccx" {
		order = b.shuffled(t, rand.New(rand.NewPCG(1, uint64(len(order)))))
	}
	var trace []string
	for _, in := range order {
		for i := range in.In {
			if want, ok := read[[2]int{in.Number, i}]; ok && crc32.ChecksumIEEE(b.fetch(&in.In[i])) != want {
				t.Fatalf("operand %d of %s is not what the simulator read", i, must(json.Marshal(in)))
			}
		}
		if in.Atomic == "" {
			trace = append(trace, b.apply(in)...)
		} else {
			trace = append(trace, b.addAtomically(in)...)
		}
	}
	if b.Whole && len(b.Outputs) != len(p.Outputs) {
		t.Errorf("the manifest has %d of %d outputs", len(b.Outputs), len(p.Outputs))
	}
	want := must(sim.Run(p, feed, sim.AllowOverflow())).Outputs
	for _, out := range b.Outputs {
		n, stored := npu.Shape(out.Shape).Len()*out.Type.Bits()/4, make([]byte, len(want[out.Name].Bytes())+b.WordBytes)
		b.readHex(out.File, stored)
		if want := nibblesOf(want[out.Name].Bytes(), n); !bytes.Equal(nibblesOf(b.memories[out.Memory][out.Address:], n), want) || !bytes.Equal(nibblesOf(stored, n), want) {
			t.Errorf("output %s is not the simulator's", out.Name)
		}
	}
	if len(trace) > 0 {
		passes(t, dir, save(t, "trace.txt", strings.Join(trace, "\n")))
	}
	if b.Whole {
		passes(t, dir, save(t, "dump.bin", string(b.memories[b.GlobalMemory])))
	}
	return b, trace
}

func save(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	must(0, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func passes(t *testing.T, dir string, files ...string) *Report {
	t.Helper()
	r, err := Check(dir, files)
	if err != nil || !r.Passed {
		t.Fatalf("%v: %v, %v", files, r, err)
	}
	return r
}
