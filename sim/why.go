package sim

import (
	"cmp"
	"maps"
	"slices"

	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

// reasonsVersion is the format_version of [Reasons].
const reasonsVersion = 1

// Reasons says why a run takes its cycles. Times are those of one copy of each unit.
// A cause is one of package timing's, or "launch" or "idle".
type Reasons struct {
	FormatVersion int    `json:"format_version"`
	Model         string `json:"model"`
	Device        string `json:"device"`
	TotalCycles   int64  `json:"total_cycles"`
	// CriticalPath adds up to TotalCycles. Only a saving here can shorten the run. The largest share is first.
	CriticalPath []Share `json:"critical_path"`
	// Units holds, unit by unit, shares that add up to TotalCycles. Unused units are left out.
	Units []Share `json:"units"`
	// Lines has the most critical first.
	Lines []LineCycles `json:"lines"`
}

// Share is the time that a unit spends for one cause.
type Share struct {
	Unit  string `json:"unit,omitempty"`
	Cause string `json:"cause"`
	// On is the memory, or the unit that is waited for, and Token is the semaphore that it sets.
	On     string `json:"on,omitempty"`
	Token  string `json:"token,omitempty"`
	Cycles int64  `json:"cycles"`
}

// LineCycles is the cost of a line that a user wrote, or of one of the compiler's own instructions.
type LineCycles struct {
	Routine string `json:"routine"`
	// Operator is the first of the model's that calls the routine.
	Operator string `json:"operator"`
	// Line is "file:line", or "text:N" for line N of the program's text.
	Line string `json:"line"`
	// Instruction is the line's most critical, or else its busiest.
	Instruction string   `json:"instruction"`
	Units       []string `json:"units"`
	// Busy and Stalled are sums over the units.
	Busy     int64 `json:"busy_cycles"`
	Stalled  int64 `json:"stall_cycles"`
	Critical int64 `json:"critical_cycles"`
}

// Why checks and times a program, as [Time] does, and gives the critical path,
// each unit's stalls by cause, and the cycles of each kernel line.
func Why(p *program.Program, opts ...Option) (*Reasons, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	timer, err := timing.NewTimer(p.Device)
	if err != nil {
		return nil, err
	}
	timed, accounts, err := timer.Accounts(newSettings(opts).ctx, p)
	if err != nil {
		return nil, err
	}
	t := reasonTally{listing: listingOf(p), critical: map[Share]int64{}, spent: map[Share]int64{}, lines: map[lineKey]*lineTally{}}
	for i, call := range p.Calls {
		for _, account := range accounts[i] {
			t.add(p.Routines[call.Callee], &call, account)
		}
	}
	return t.reasons(p, timed), nil
}

type reasonTally struct {
	listing         listing
	critical, spent map[Share]int64 // by a share with no cycles
	lines           map[lineKey]*lineTally
}

type lineKey struct {
	routine int
	line    string
}

type lineTally struct {
	LineCycles
	first    int // in the text
	heaviest [2]timing.Cycles
}

func (t *reasonTally) add(r *program.Routine, call *tile.Call, a timing.Account) {
	at := t.listing[call.Callee][a.Stmt]
	if at.serves != nil {
		at = t.listing[call.Callee][at.serves]
	}
	key := lineKey{call.Callee, at.line()}
	if t.lines[key] == nil {
		t.lines[key] = &lineTally{LineCycles: LineCycles{Routine: r.Name, Operator: call.Sources[0].Name, Line: key.line}, first: at.number}
	}
	line, share := t.lines[key], Share{Cause: string(a.Cause), On: a.Memory}
	var weight [2]timing.Cycles
	switch a.Stmt.Kind {
	case tile.Do:
		share.Unit, weight = a.Stmt.Op.Unit, [2]timing.Cycles{a.Critical, a.Spent}
		line.Busy, line.Units = line.Busy+int64(a.Spent), addNew(line.Units, a.Stmt.Op.Units()...)
		for _, unit := range a.Stmt.Op.Sharers {
			line.Busy += int64(a.Spent)
			t.spent[Share{Unit: unit, Cause: share.Cause, On: share.On}] += int64(a.Spent)
		}
	case tile.Set:
		share.Unit = r.Tokens[a.Stmt.ID].Setter
	default:
		token := r.Tokens[a.Stmt.ID]
		share.Unit, share.On, share.Token = token.Waiter, token.Setter, token.Name
		line.Stalled += int64(a.Spent)
	}
	t.critical[share] += int64(a.Critical)
	t.spent[share] += int64(a.Spent)
	line.Critical += int64(a.Critical)
	line.Units = addNew(line.Units, share.Unit)
	if line.Instruction == "" || slices.Compare(weight[:], line.heaviest[:]) > 0 {
		line.Instruction, line.heaviest = at.text, weight
	}
}

func (t *reasonTally) reasons(p *program.Program, timed *timing.Result) *Reasons {
	r := &Reasons{FormatVersion: reasonsVersion, Model: p.Name, Device: p.Device.Name, TotalCycles: int64(timed.Total), Lines: []LineCycles{}}
	t.critical[Share{Cause: "launch"}] = int64(p.Device.LaunchCycles)
	for _, call := range timed.Calls {
		if !call.Skipped {
			t.critical[Share{Cause: "launch"}] += int64(call.Starting)
		}
	}
	r.CriticalPath = largestFirst(t.critical)
	r.Units = unitShares(timed.Timeline.Lanes, t.spent, r.TotalCycles)
	lines := slices.SortedFunc(maps.Values(t.lines), func(a, b *lineTally) int {
		return cmp.Or(cmp.Compare(b.Critical, a.Critical), cmp.Compare(b.Busy, a.Busy), a.first-b.first)
	})
	for _, line := range lines {
		r.Lines = append(r.Lines, line.LineCycles)
	}
	return r
}

// unitShares adds each unit's idle time to what it has spent.
func unitShares(units []string, spent map[Share]int64, total int64) []Share {
	shares := []Share{}
	for _, unit := range units {
		own, idle := map[Share]int64{}, total
		for share, cycles := range spent {
			if share.Unit == unit {
				own[share], idle = cycles, idle-cycles
			}
		}
		if own[Share{Unit: unit, Cause: "idle"}] = idle; idle < total {
			shares = append(shares, largestFirst(own)...)
		}
	}
	return shares
}

func largestFirst(cycles map[Share]int64) []Share {
	shares := []Share{}
	for share, n := range cycles {
		if share.Cycles = n; n > 0 {
			shares = append(shares, share)
		}
	}
	slices.SortFunc(shares, func(a, b Share) int {
		return cmp.Or(cmp.Compare(b.Cycles, a.Cycles), slices.Compare([]string{a.Unit, a.Cause, a.On, a.Token}, []string{b.Unit, b.Cause, b.On, b.Token}))
	})
	return shares
}
