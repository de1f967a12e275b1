package vectors

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/isa/pccx"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/models/npy"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/sim"
)

// mostWordBytes bounds the width of a memory's word.
const mostWordBytes = 1024

// exporter turns a run into files. Its methods abort on a fault.
type exporter struct {
	*Manifest
	settings
	program *program.Program
	machine *machine.Machine
	pccx    bool
	folder  *folder

	memories, firstCopy map[string]int // by the name of a copy, and of the device's memory
	plainMemories       []string
	// By tensor: where it lies, whether the calls use it, and whether it is in an image.
	homes        []home
	used, loaded []bool
	// global is that memory's image, with the writes so far. written marks the words that those touch.
	global  []byte
	written []bool

	script, stream, layoutsHex, writesHex, wordsHex *file
	streamWords, layoutWords, words, mostTokens     int
	layoutStarts                                    []int
	layoutNumbers                                   map[string]int
	tableStarts                                     map[*tile.Step]int
	operationNumbers                                map[*tile.Op]int
	texts                                           map[*tile.Op]string

	copier layout.Copier
	dense  []byte
	text   []byte
	pieces []write // of an instruction's writes, as its elements come
	order  []int
	// inspect, if set, is shown each instruction beside its step, for tests.
	inspect func(*Instruction, *program.Step)
}

// errEnough ends a run once it has given as many instructions as were asked for.
var errEnough = errors.New("enough instructions")

// Export runs a program on one sample, and writes its vectors to a folder. That may hold an earlier export, which is replaced,
// and other files, which are left. If it fails, the folder is as it was.
func Export(dir string, p *program.Program, feed npu.Feed, opts ...Option) (*Manifest, error) {
	e := &exporter{settings: newSettings(opts), program: p}
	return e.export(dir, feed)
}

func (e *exporter) export(dir string, feed npu.Feed) (_ *Manifest, err error) {
	defer abort.Catch(&err)
	defer memory.BeginGuard().End(&err)
	e.prepare()
	feed = abort.Must(e.program.Bind(feed))
	e.placeMemories()
	e.planImages()
	e.refuseLarge()

	e.folder = openFolder(dir, e.tooLarge())
	defer e.folder.close()
	e.script, e.stream, e.layoutsHex, e.writesHex = e.folder.create(scriptFile), e.folder.create(streamFile), e.folder.create(layoutsFile), e.folder.create(writesFile)
	header := e.folder.create(headerFile)
	e.addEntry([]int{0}) // since a Verilog array cannot be empty
	outputs, err := e.run(feed)
	if errors.Is(err, errEnough) {
		e.Whole = false
	} else if err != nil {
		return nil, err
	}
	e.putInstruction(&Instruction{Number: e.Instructions, Kind: "end", FirstWrite: e.Writes}, none, nil)
	e.writeFinal()
	e.writePorts(outputs)
	header.put(e.header())
	e.folder.commit(e.Manifest)
	return e.Manifest, nil
}

func (e *exporter) prepare() {
	p := e.program
	abort.Check(p.Check())
	e.machine = abort.Must(machine.New(p.Device))
	e.endCall, e.wordBytes = min(e.endCall, len(p.Calls)), cmp.Or(e.wordBytes, 4)
	switch {
	case len(p.Calls) == 0:
		abort.Withf("%s computes nothing, so it has no instruction to export", p.Name)
	case e.firstCall < 0 || e.firstCall >= e.endCall:
		abort.Withf("the range has no call; %s has calls 0 to %d, and a range leaves out its end", p.Name, len(p.Calls)-1)
	case e.instructions < 1:
		abort.Withf("export at least one instruction, not %d", e.instructions)
	case e.wordBytes > mostWordBytes || bits.OnesCount(uint(e.wordBytes)) != 1:
		abort.Withf("a word cannot have %d bytes; give a power of two, up to %d", e.wordBytes, mostWordBytes)
	}
	e.Manifest = &Manifest{
		Format: formatName, FormatVersion: formatVersion, Model: p.Name, Device: p.Device.Name, Stream: "descriptors", WordBytes: e.wordBytes,
		Whole: e.firstCall == 0 && e.endCall == len(p.Calls), GlobalMemory: p.Device.GlobalMemory,
		Units:     lists.Map(e.machine.Units, func(u *machine.Unit) string { return u.Name }),
		Operators: []string{}, Inputs: []Port{}, Outputs: []Port{}, Calls: []Call{}, Operations: []Operation{}, Layouts: []layout.Layout{},
	}
	if e.pccx = !e.descriptors && pccx.Fits(p.Device); e.pccx {
		e.Stream = "pccx"
	}
	e.firstCopy, e.layoutNumbers, e.tableStarts = map[string]int{}, map[string]int{}, map[*tile.Step]int{}
	e.operationNumbers, e.texts = map[*tile.Op]int{}, map[*tile.Op]string{}
	for _, k := range p.Module().Kernels {
		k.Names().EachLine(k.Body, func(s *tile.Stmt, _ int, text string) { e.texts[s.Op] = text })
	}
}

// run gives the outputs, if it comes to the program's end. pccx's machine takes over from the simulator at the first call,
// and the simulator then goes on unseen, for its checks and its outputs.
func (e *exporter) run(feed npu.Feed) (npu.Feed, error) {
	walk := sim.Walk{First: e.firstCall, End: e.endCall}
	if !e.pccx {
		walk.Visit = e.visit
	}
	walk.Start = func(tensors [][]byte) error {
		return abort.Try(func() {
			if e.writeImages(tensors); e.pccx {
				e.runWords(tensors)
			}
		})
	}
	opts := []sim.Option{sim.WithContext(e.ctx)}
	if e.unchecked {
		opts = append(opts, sim.AllowOverflow())
	}
	outputs, err := walk.Run(e.program, feed, opts...)
	if errors.Is(err, e.tooLarge()) {
		err = e.tooLarge()
	}
	return outputs, err
}

func (e *exporter) runWords(tensors [][]byte) {
	for id, loaded := range e.loaded {
		if !loaded {
			tensors[id] = nil
		}
	}
	e.wordsHex = e.folder.create("words.hex")
	listing, err := pccx.Walk(e.program, e.firstCall, e.endCall, tensors, e.visit, pccx.WithContext(e.ctx))
	if err != nil && e.Instructions == 0 && e.ctx.Err() == nil {
		abort.Withf("%w. To export the program's own instructions in place of pccx's words, give --descriptors (in Go, vectors.Descriptors)", err)
	}
	abort.Check(err)
	e.folder.create("listing.pccx").put([]byte(listing.String()))
}

// writePorts lists the inputs and the outputs that the calls use. The outputs are taken from the writes, which must give the simulator's.
func (e *exporter) writePorts(outputs npu.Feed) {
	describe := func(port tile.Port) Port {
		h := e.homes[port.Tensor]
		return Port{Name: port.Name, Type: e.program.Tensors[port.Tensor].DType, Shape: append([]int{}, port.Shape...), Memory: e.Memories[h.memory].Name, Address: h.address}
	}
	for _, port := range e.program.Inputs {
		if e.loaded[port.Tensor] {
			e.Inputs = append(e.Inputs, describe(port))
		}
	}
	kept := npu.Feed{}
	for _, port := range e.program.Outputs {
		if outputs == nil || !e.used[port.Tensor] {
			continue
		}
		out, want := describe(port), outputs[port.Name].Bytes()
		if m, whole := &e.Memories[e.homes[port.Tensor].memory], port.Shape.Len()*out.Type.Bits()/8; m.Name == e.GlobalMemory &&
			!slices.Equal(e.global[m.offsetOf(out.Address):][:whole], want[:whole]) {
			abort.Withf("internal error: the exported writes do not give the simulator's output %q", port.Name)
		}
		out.File = fmt.Sprintf("output%d.hex", len(e.Outputs))
		text := e.folder.create(out.File)
		e.putWords(text, want)
		text.finish() // there may be thousands
		e.Outputs, kept[port.Name] = append(e.Outputs, out), outputs[port.Name]
	}
	if len(kept) > 0 {
		e.folder.check(npy.WriteArchive(e.folder.create("outputs.npz"), kept))
	}
}
