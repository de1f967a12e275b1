// Package vectors writes a run of a program as files that a hardware testbench
// can load, and checks what the testbench did against them.
//
// [Export] follows the simulator, or pccx's machine, one instruction at a time.
// [Check] needs only the files. docs/vectors.md has their formats.
package vectors

import (
	"context"
	"math"

	"npulab/internal/lists"
)

// DefaultLimit is the most bytes of files that [Export] writes, unless it is given a [Limit].
const DefaultLimit = 1 << 30

// Option changes how [Export] or [Check] works.
type Option func(*settings)

type settings struct {
	ctx                context.Context
	firstCall, endCall int
	instructions       int
	wordBytes          int
	limit              int64
	descriptors        bool
	unchecked          bool
}

func newSettings(opts []Option) settings {
	return *lists.Configure(&settings{ctx: context.Background(), endCall: math.MaxInt, instructions: math.MaxInt, limit: DefaultLimit}, opts)
}

// WithContext stops the work when ctx ends.
func WithContext(ctx context.Context) Option { return func(s *settings) { s.ctx = ctx } }

// Calls has [Export] write only the program's calls from first up to end, counted from 0.
// The images then hold what those calls use, as the earlier ones left it.
func Calls(first, end int) Option { return func(s *settings) { s.firstCall, s.endCall = first, end } }

// Instructions has [Export] write only the first n instructions, and [Check] expect that only those have run.
func Instructions(n int) Option { return func(s *settings) { s.instructions = n } }

// WordBytes is the width of a memory's word in hexadecimal. [Export] takes 4 by default, and [Check] goes by a dump's digits.
func WordBytes(n int) Option { return func(s *settings) { s.wordBytes = n } }

// Limit is the most bytes of files that [Export] may write.
func Limit(bytes int64) Option { return func(s *settings) { s.limit = bytes } }

// Descriptors has [Export] write the program's own instructions even for a device that runs pccx's words.
func Descriptors() Option { return func(s *settings) { s.descriptors = true } }

// AllowOverflow has [Export] write a run that the device's arithmetic has spoilt. See sim.AllowOverflow.
func AllowOverflow() Option { return func(s *settings) { s.unchecked = true } }
