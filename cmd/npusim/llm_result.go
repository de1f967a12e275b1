package main

import (
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/sim/llm"
)

// llmResult is the JSON document. A part that was not asked for is nil.
type llmResult struct {
	*llm.Report
	*llm.Score
	Text     *string       `json:"text,omitempty"` // there even if it is empty
	Contexts []llm.Point   `json:"contexts,omitempty"`
	Turns    []*llm.Report `json:"turns,omitempty"` // if there are several
	// These stand for those of the report and the score, which would hide each other.
	DType npu.DType `json:"dtype"`
	llm.Quantization

	curve        *llm.Curve
	batches      *llm.Batches
	conversation *llm.Conversation
	transcript   string
	timed        bool
	sections     `json:"-"`
}

// String and MIMEBundle stand for those of the report and the score, too.
func (r *llmResult) String() string                         { return r.sections.String() }
func (r *llmResult) MIMEBundle() (map[string][]byte, error) { return r.sections.MIMEBundle() }

func (r *llmResult) document() any {
	if r.batches != nil {
		return r.batches
	}
	if !r.timed && r.Text != nil {
		document := untimed(r.Report)
		if r.Turns != nil {
			document["turns"] = lists.Map(r.Turns, untimed)
		}
		return document
	}
	return r
}

// untimed has what a run without a board found.
func untimed(r *llm.Report) map[string]any {
	document := map[string]any{"dtype": r.DType, "text": r.Text, "tokens": r.Tokens, "prompt_tokens": r.PromptTokens}
	if r.CachedTokens > 0 {
		document["cached_tokens"] = r.CachedTokens
	}
	if r.Chat {
		document["chat"] = true
	}
	if r.Speculation != nil {
		document["speculation"] = r.Speculation
	}
	return document
}

// plainText is a section that is no table.
type plainText string

func (t plainText) String() string { return string(t) }
