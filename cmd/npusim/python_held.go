package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"strings"

	"npulab/cmd/internal/child"
	"npulab/internal/fileio"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/repl/output"
	"npulab/sim"
	"npulab/sim/sweep"
	"npulab/viz"
)

// useHeld does what a method of a Python result asks for. Only save has a path.
func useHeld(ctx context.Context, method string, held any, path string) (any, error) {
	r, _ := held.(*runnable)
	profile, _ := held.(*sim.Profile)
	timed, _ := held.(*llmResult)
	switch {
	case method == "text":
		return child.Reply{Body: fmt.Sprint(shown(held))}, nil
	case method == "show":
		bundle, err := bundleOf(shown(held))
		return child.Reply{Body: bundle.JSON()}, err
	case method == "json":
		return child.Reply{Body: documentOf(held)}, nil
	case method == "save":
		return child.Reply{}, saveHeld(ctx, held, path)
	case method == "plot":
		return plotOf(held)
	case method == "timeline" && profile != nil:
		return viz.Timeline(profile), nil
	case method == "roofline" && profile != nil:
		return viz.Roofline(profile), nil
	case (method == "prefill" || method == "decode") && timed != nil:
		return timed.stepProfile(method)
	case method == "time" && r != nil:
		return r.profile(ctx)
	case method == "tuning" && r != nil && r.tuning != nil:
		return r.tuning, nil
	case method == "tuning":
		return nil, errors.New("only a Triton kernel with several values of a tl.constexpr to try has a tuning")
	case method == "report" && r != nil && r.found != nil:
		return r.found, nil
	case method == "report":
		return nil, errors.New("only a model that quantize gave has a report")
	}
	return nil, fmt.Errorf("this result has no %s; show it, or try plot", method)
}

func shown(held any) any {
	if r, ok := held.(*runnable); ok && r.Program != nil {
		return r.Program
	} else if ok {
		return r.Graph
	}
	return held
}

// sections is a result of several parts, which are shown one below the other.
type sections []fmt.Stringer

func (s sections) String() string {
	var texts []string
	for _, part := range s {
		texts = append(texts, part.String())
	}
	return strings.Join(texts, "\n\n")
}

func (s sections) MIMEBundle() (map[string][]byte, error) {
	var page []byte
	for _, part := range s {
		bundle, err := bundleOf(part)
		if err != nil {
			return nil, err
		}
		if page = append(page, bundle["text/html"]...); bundle["text/html"] == nil {
			page = fmt.Appendf(page, "<pre>%s</pre>\n", html.EscapeString(bundle.Plain()))
		}
	}
	return map[string][]byte{"text/html": page}, nil
}

func bundleOf(value any) (bundle output.Bundle, err error) {
	bundle = output.Bundle{}
	if rich, ok := value.(interface {
		MIMEBundle() (map[string][]byte, error)
	}); ok {
		if bundle, err = rich.MIMEBundle(); err != nil {
			return nil, err
		}
	}
	if bundle["text/plain"] == nil {
		bundle["text/plain"] = fmt.Append(nil, value)
	}
	return bundle, nil
}

// documentOf returns what the command prints as JSON, but always an object.
func documentOf(held any) any {
	switch v := held.(type) {
	case *sweep.Comparison:
		return map[string]any{"rows": v.Rows}
	case *quant.Score:
		return scoreDocument(v)
	case *quantized:
		return v.document()
	case *llmResult:
		return v.document()
	}
	return held
}

func plotOf(held any) (*viz.Plot, error) {
	switch v := held.(type) {
	case *runnable:
		if v.Program != nil {
			return viz.MemoryMap(v.Program), nil
		}
		return viz.Graph(v.Graph), nil
	case *sim.Profile:
		if v.Why != nil {
			return viz.Stalls(v.Why), nil
		}
		return viz.Timeline(v), nil
	case *sweep.Comparison:
		return viz.Latencies(v), nil
	case *sweep.Results:
		return viz.Pareto(v), nil
	case *sweep.MemoryCurve:
		return viz.MemoryCurve(v), nil
	case *quantized:
		if v.report == nil {
			return nil, errors.New("the plot is of each layer's error; quantize with sensitivity=True and calib")
		}
		return viz.Sensitivity(v.report), nil
	case *llmResult:
		return v.plot()
	}
	return nil, errors.New("this report is only a table, and has no plot")
}

func saveHeld(ctx context.Context, held any, path string) error {
	switch v := held.(type) {
	case *runnable:
		if v.Program != nil {
			return v.Save(ctx, path)
		}
		return models.Save(path, v.Graph)
	case interface{ Save(string) error }:
		return v.Save(path)
	case *sweep.Results:
		if endsIn(path, ".csv") {
			return v.SaveCSV(path)
		}
	}
	if !endsIn(path, ".json") {
		return fmt.Errorf("cannot write %s: end a report's name in .json, or a sweep's in .csv", path)
	}
	text, err := json.MarshalIndent(documentOf(held), "", "  ")
	if err != nil {
		return err
	}
	return fileio.WriteBytes(path, "report", append(text, '\n'))
}
