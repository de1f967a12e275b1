package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"npulab/cmd/internal/child"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/sim"
)

// pythonCommand is the argument with which the Python package starts its child.
const pythonCommand = "serve-python"

// pythonJobs are the commands that Python calls. They keep their results, and print nothing.
var pythonJobs = map[string]func() *cobra.Command{
	"load": loadCommand, "quantize": quantizeCommand, "accuracy": accuracyCommand, "compile": compileCommand,
	"run": runCommand, "profile": profileCommand, "sweep": sweepCommand, "llm": llmCommand, "sweep_llm": llmSweepCommand, "triton": tritonForPython,
}

func servePython() error {
	frames := os.Stdout
	os.Stdout = os.Stderr // so that no stray text gets among them
	return child.Serve(context.Background(), os.Stdin, frames, answerPython)
}

// A request is what a job gets from Python beside its flags, and what it leaves.
type request struct {
	*child.Call
	metric string
	result any
}

type requestKey struct{}

func requestOf(ctx context.Context) *request {
	if r, ok := ctx.Value(requestKey{}).(*request); ok {
		return r
	}
	return &request{Call: &child.Call{}}
}

// kept leaves a job's result for Python, and reports whether that is who asked.
func kept(ctx context.Context, result any) bool {
	r := requestOf(ctx)
	r.result = result
	return r.Name != ""
}

// heldAs returns the model or the program that Python gave for a flag, or nil.
func heldAs(ctx context.Context, flag string) *runnable {
	held, _ := requestOf(ctx).Held[flag].(*runnable)
	return held
}

// readArrays reads the file that a flag names, unless Python gave the arrays.
func readArrays(ctx context.Context, flag, path string) (npu.Feed, error) {
	if arrays := requestOf(ctx).Arrays[flag]; arrays != nil {
		return arrays, nil
	}
	return models.ReadArrays(path)
}

// metricOf returns the option for Python's metric, or nil.
func metricOf(ctx context.Context) quant.Option {
	r := requestOf(ctx)
	if r.metric == "" {
		return nil
	}
	return quant.Metric(r.metric, func(outputs npu.Feed) (float64, error) { return r.Ask(ctx, outputs) })
}

func answerPython(ctx context.Context, c *child.Call) (reply child.Reply, err error) {
	var result any
	switch {
	case strings.ContainsRune(optionText(c.Options["out"]), utf8.RuneError): // JSON has changed it
		err = fmt.Errorf("cannot write %s: the name is not UTF-8; give another", optionText(c.Options["out"]))
	case c.Held["of"] != nil:
		result, err = useHeld(ctx, c.Name, c.Held["of"], optionText(c.Options["out"]))
	case c.Name == "devices":
		result = child.Reply{Body: devices.Names()}
	case c.Name == "open":
		result, err = openArtifact(ctx, optionText(c.Options["artifact"]))
	default:
		result, err = runForPython(ctx, c)
	}
	if err != nil {
		return reply, err
	}
	switch r := result.(type) {
	case child.Reply:
		return r, nil
	case *sim.Result:
		return child.Reply{Body: r.Overflows, Arrays: r.Outputs}, nil
	case *runnable:
		reply.Body = r.ports()
	}
	reply.Hold = result
	return reply, nil
}

func runForPython(ctx context.Context, c *child.Call) (any, error) {
	if pythonJobs[c.Name] == nil {
		return nil, fmt.Errorf("there is no call %q; install npulab again", c.Name)
	}
	r, cmd := &request{Call: c}, pythonJobs[c.Name]()
	if name := c.Options["metric"]; name != nil && cmd.Flags().Lookup("data") != nil {
		r.metric = optionText(name)
		delete(c.Options, "metric")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Held)) {
		held, _ := c.Held[name].(*runnable)
		if err := checkHeld(c, name, held); err != nil {
			return nil, err
		}
		c.Options[name], _ = json.Marshal(held.source)
	}
	for name := range c.Arrays {
		c.Options[name], _ = json.Marshal(name)
	}
	if err := setFlags(cmd, c.Options); err != nil {
		return nil, err
	}
	cmd.SetContext(context.WithValue(ctx, requestKey{}, r))
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	err := cmd.RunE(cmd, nil)
	return r.result, err
}

// checkHeld refuses a result where a job would take it for something else, or ignore options for it.
func checkHeld(c *child.Call, name string, held *runnable) error {
	switch {
	case c.Name == "llm" || c.Name == "sweep_llm" || c.Name == "load":
		return fmt.Errorf("%s takes a model's name or file, not a model that is loaded", c.Name)
	case held == nil || name != "artifact" && (held.Program != nil || !slices.Contains([]string{"spec", "quantized", "original"}, name)):
		return fmt.Errorf("%s: only what load or quantize gives can be passed on, and only as the model", c.Name)
	}
	for option := range c.Options {
		if option != "spec" && loadingFlags().Lookup(option) != nil {
			return fmt.Errorf("%s is for a model's name or file, and this model is loaded; give it to load", option)
		}
	}
	return nil
}

var loadingFlags = sync.OnceValue(func() *pflag.FlagSet { return loadCommand().Flags() })

type loadJob struct{ model }

func loadCommand() *cobra.Command {
	var job loadJob
	cmd, flags := newCommand(&job, &cobra.Command{Use: "load"})
	loadFlags(flags, &job.model)
	return finish(cmd, "spec")
}

func (l *loadJob) run(ctx context.Context, _ streams) error {
	if err := l.parse(); err != nil {
		return err
	}
	g, err := l.loadFloat(ctx)
	if err == nil {
		kept(ctx, &runnable{Artifact: &program.Artifact{Backend: program.CPURef, Graph: g}, source: l.Spec})
	}
	return err
}

type accuracyJob struct{ Data, ClassAxis string }

func accuracyCommand() *cobra.Command {
	var job accuracyJob
	cmd, flags := newCommand(&job, &cobra.Command{Use: "accuracy"})
	flags.String("quantized", "", "")
	flags.String("original", "", "")
	flags.StringVar(&job.Data, "data", "", "")
	classAxisFlag(flags, &job.ClassAxis)
	return finish(cmd, "quantized", "original", "data")
}

func (a *accuracyJob) run(ctx context.Context, _ streams) error {
	quantized, original := heldAs(ctx, "quantized"), heldAs(ctx, "original")
	if quantized == nil || original == nil {
		return usagef("accuracy compares two models that load or quantize gave, not names or files")
	}
	classes, err := parseClassAxis(a.ClassAxis, "data", a.Data)
	if err != nil {
		return err
	}
	data, err := readArrays(ctx, "data", a.Data)
	if err != nil {
		return err
	}
	score, err := quant.Accuracy(quantized.Graph, original.Graph, data, classes, metricOf(ctx), quant.WithContext(ctx))
	kept(ctx, score)
	return err
}
