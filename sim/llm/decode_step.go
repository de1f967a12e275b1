package llm

import (
	"errors"
	"slices"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
)

// DecodeStep runs a prompt, and returns the program of the decode step that follows, with its inputs:
// the next token, its position, and the KV cache that the prompt has left.
func DecodeStep(m *models.LanguageModel, device *devices.Device, prompt string, opts ...Option) (*program.Program, npu.Feed, error) {
	if device == nil {
		return nil, nil, errors.New("there is no device to compile the step for; get one from devices.Get")
	}
	c, err := NewConversation(m, device, opts...)
	if err != nil {
		return nil, nil, err
	}
	t, err := c.begin(prompt, 2, nil)
	if err != nil {
		return nil, nil, err
	}
	g := c.target
	if g.onSeveralChips() {
		return nil, nil, errors.New("a step is saved as one chip's program, so it cannot be spread over several; leave out the chips")
	}
	step := g.stepOf(1, t.prompt)
	p, err := g.compile(step)
	if err == nil {
		err = p.CheckFit()
	}
	if err != nil {
		return nil, nil, err
	}
	next, err := t.prefill()
	if err != nil {
		return nil, nil, err
	}
	feed, err := g.cache.Feed(step, slices.Repeat(next, step.Batch))
	return p, feed, err
}
