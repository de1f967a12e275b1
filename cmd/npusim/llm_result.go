package main

import (
	"npulab/npu"
	"npulab/sim/llm"
)

// llmResult is the JSON document. A part that was not asked for is nil.
type llmResult struct {
	*llm.Report
	*llm.Score
	Text     *string     `json:"text,omitempty"` // there even if it is empty
	Contexts []llm.Point `json:"contexts,omitempty"`
	// These stand for those of the report and the score, which would hide each other.
	DType npu.DType `json:"dtype"`
	llm.Quantization

	curve    *llm.Curve
	batches  *llm.Batches
	timed    bool
	sections `json:"-"`
}

// String and MIMEBundle stand for those of the report and the score, too.
func (r *llmResult) String() string                         { return r.sections.String() }
func (r *llmResult) MIMEBundle() (map[string][]byte, error) { return r.sections.MIMEBundle() }

func (r *llmResult) document() any {
	if r.batches != nil {
		return r.batches
	}
	if !r.timed && r.Text != nil {
		return map[string]any{"dtype": r.DType, "text": r.Text, "tokens": r.Report.Tokens}
	}
	return r
}

// plainText is a section that is no table.
type plainText string

func (t plainText) String() string { return string(t) }
