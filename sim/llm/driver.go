package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/models"
	"npulab/npu/models/tokenizer"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/sim"
)

// driver makes and runs the steps of one model on one device.
type driver struct {
	settings
	model  *models.LanguageModel
	device *devices.Device // nil for cpu_ref alone
	// dtype is the model's float type, or what the device has in its place.
	dtype npu.DType
	// multiplied lists the types of cache that the device's matrix units take.
	multiplied []npu.DType
	// overflows adds up those of all steps that have run.
	overflows []sim.Overflow
	counting  sync.Mutex
	divided   divided
	// drafter drives the draft model, if there is one.
	drafter *driver

	onlyTimes bool // no step will be run for its values
	planning  sync.Once
	planError error
}

var errNoDevice = errors.New("there is no device to time the model on; get one from devices.Get")

func newDriver(m *models.LanguageModel, device *devices.Device, opts []Option) (*driver, error) {
	d := &driver{settings: settings{ctx: context.Background()}, model: m, device: device}
	lists.Configure(&d.settings, opts)
	d.compilerOptions = append(slices.Clip(d.compilerOptions), compiler.Sharing(new(compiler.Shared)))
	switch {
	case m == nil:
		return nil, errors.New("there is no language model; get one from models.LoadLanguageModel")
	case d.chunk < 0:
		return nil, fmt.Errorf("a prefill chunk cannot have %d tokens", d.chunk)
	case d.textWindow < 0 || d.textWindow == 1 || d.mostWindows < 0:
		return nil, fmt.Errorf("a text cannot be cut into %d windows of %d tokens; a window needs two or more", d.mostWindows, d.textWindow)
	}
	d.step.Batch = cmp.Or(d.step.Batch, 1)
	if err := d.countChips(); err != nil {
		return nil, err
	}
	if err := d.chooseTypes(); err != nil {
		return nil, err
	}
	return d, d.prepareServing(opts)
}

func (d *driver) chooseTypes() error {
	if d.dtype = d.model.DType(); d.device == nil {
		d.step.CacheType = cmp.Or(d.step.CacheType, d.dtype)
		return nil
	}
	if err := d.device.Validate(); err != nil {
		return err
	}
	m, err := machine.New(d.device)
	if err != nil {
		return err
	}
	for _, pair := range [][2]npu.DType{{npu.F16, npu.F16}, {npu.BF16, npu.BF16}, {npu.F32, npu.F32}, {npu.I8, npu.I8}, {npu.I8, npu.I4}} {
		if slices.ContainsFunc(m.Units, func(u *machine.Unit) bool { _, ok := u.Array(pair[0], pair[1]); return ok }) {
			d.multiplied = append(d.multiplied, pair[1])
		}
	}
	d.dtype = cmp.Or(d.device.StockType, m.Float(d.dtype))
	d.step.CacheType = cmp.Or(d.step.CacheType, d.defaultCacheType())
	return nil
}

// defaultCacheType is the model's 16-bit float, or F16, unless the matrix units take only another float.
func (d *driver) defaultCacheType() npu.DType {
	half := npu.F16
	if d.dtype == npu.BF16 {
		half = npu.BF16
	}
	if len(d.multiplied) > 0 && d.multiplied[0].IsFloat() && !slices.Contains(d.multiplied, half) {
		return d.multiplied[0]
	}
	return half
}

// stepOf returns the step that gives the next token after tokens new ones and at most past cached ones.
func (d *driver) stepOf(tokens, past int) models.Step {
	step := d.step
	step.Tokens, step.Past, step.LastOnly = tokens, past, true
	return step
}

// tokenizer returns that of a model that can run.
func (d *driver) tokenizer() (*tokenizer.Tokenizer, error) {
	if !d.model.HasWeights() {
		return nil, errors.New("the model has shapes but no weights, so it can be timed but not run; load its folder or a GGUF file")
	}
	return d.model.Tokenizer()
}

func (d *driver) encode(text string) ([]int, error) {
	t, err := d.tokenizer()
	if err != nil {
		return nil, err
	}
	return t.TryEncode(text)
}

func (d *driver) compile(step models.Step) (*program.Program, error) {
	g, err := d.graph(step)
	if err != nil {
		return nil, err
	}
	return compiler.Compile(g, d.device, append([]compiler.Option{compiler.WithContext(d.ctx), compiler.AllowOverflow()}, d.compilerOptions...)...)
}

// runnable is a step that is ready for values.
type runnable struct {
	step models.Step
	run  func(npu.Feed) (npu.Feed, error)
	cost *cost // nil with no device
}

func (d *driver) load(step models.Step) (*runnable, error) {
	if d.onSeveralChips() {
		return d.loadOnChips(step)
	}
	if d.device == nil {
		g, err := d.graph(step)
		return &runnable{step: step, run: func(feed npu.Feed) (npu.Feed, error) { return d.runGraph(d.ctx, g, feed, !d.allowOverflow) }}, err
	}
	p, err := d.compile(step)
	if err != nil {
		return nil, err
	}
	session, err := sim.NewSession(p, sim.WithContext(d.ctx), sim.JustCompiled())
	if err != nil {
		return nil, err
	}
	run := func(feed npu.Feed) (npu.Feed, error) { return d.runProgram(d.ctx, p, session, feed, !d.allowOverflow) }
	return &runnable{step, run, newCost(step, p, session.Profile())}, nil
}

func (d *driver) runGraph(ctx context.Context, g *npu.Graph, feed npu.Feed, guarded bool) (npu.Feed, error) {
	opts := []ref.Option{ref.WithContext(ctx)}
	if !guarded {
		opts = append(opts, ref.AllowOverflow())
	}
	return ref.Run(g, feed, opts...)
}

func (d *driver) runProgram(ctx context.Context, p *program.Program, session *sim.Session, feed npu.Feed, guarded bool) (npu.Feed, error) {
	if d.onCPURef || !session.Profile().Fits { // the simulator has no room for it, and cpu_ref gives the same bits
		return d.runGraph(ctx, p.Graph, feed, guarded)
	}
	opts := []sim.Option{sim.WithContext(ctx)}
	if !guarded {
		opts = append(opts, sim.AllowOverflow())
	}
	result, err := session.Run(feed, opts...)
	if err != nil {
		return nil, err
	}
	d.countOverflows(result.Overflows)
	return result.Outputs, nil
}

func (d *driver) countOverflows(layers []sim.Overflow) {
	d.counting.Lock()
	defer d.counting.Unlock()
	for _, layer := range layers {
		if i := slices.IndexFunc(d.overflows, func(o sim.Overflow) bool { return o.Name == layer.Name }); i >= 0 {
			d.overflows[i].Count += layer.Count
		} else {
			d.overflows = append(d.overflows, layer)
		}
	}
}
