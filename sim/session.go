package sim

import (
	"errors"
	"sync"

	"npulab/npu"
	"npulab/npu/program"
)

// Session runs one program on many feeds. It checks and times the program
// once, and keeps the simulated memories. The program must not change meanwhile.
type Session struct {
	profile *Profile
	mu      sync.Mutex
	runner  *runner
}

// NewSession checks and times a program. One that does not fit has a profile, but will not run.
func NewSession(p *program.Program, opts ...Option) (*Session, error) {
	profile, err := Time(p, opts...)
	if err != nil {
		return nil, err
	}
	return &Session{profile: profile, runner: newRunner(p)}, nil
}

// Profile returns the cost of each run.
func (s *Session) Profile() *Profile { return s.profile }

// Run gives what [Run] does. Calls from several goroutines take turns.
func (s *Session) Run(feed npu.Feed, opts ...Option) (*Result, error) {
	if s == nil || s.runner == nil {
		return nil, errors.New("there is no session; get one from sim.NewSession")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runner.global == nil {
		if err := s.runner.program.CheckFit(); err != nil {
			return nil, err
		}
	}
	result, err := s.runner.run(newSettings(opts), feed)
	if err != nil {
		return nil, err
	}
	result.Profile = s.profile
	return result, nil
}
