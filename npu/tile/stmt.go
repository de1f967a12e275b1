package tile

import "iter"

// StmtKind says what a statement is.
type StmtKind string

// The statements. A kernel has only the first two, unless it is Manual.
const (
	For  StmtKind = "for"  // runs Body under Loop
	Do   StmtKind = "do"   // runs Op
	Set  StmtKind = "set"  // adds one to token ID
	Wait StmtKind = "wait" // takes one from token ID
	Next StmtKind = "next" // moves tile ID's cursor to its next slot
	// Behind holds the rest of a loop's body back by one trip: it runs after the first part of the next.
	Behind StmtKind = "behind"
)

// Stmt is a node of a kernel's or a routine's tree.
type Stmt struct {
	Kind StmtKind `json:"kind"`
	ID   int      `json:"id,omitempty"`
	Op   *Op      `json:"op,omitempty"`
	Loop *Loop    `json:"loop,omitempty"`
	Body []Stmt   `json:"body,omitempty"`
	// Line is where a user wrote the statement, as "file:line". It is empty for the compiler's own.
	Line string `json:"line,omitempty"`
}

// Token is a counter by which one unit holds back another.
type Token struct {
	Name    string `json:"name"`
	Setter  string `json:"setter"`
	Waiter  string `json:"waiter"`
	Initial int    `json:"initial,omitempty"`
}

// Ops yields the operations of a body in text order.
func Ops(body []Stmt) iter.Seq[*Op] {
	return func(yield func(*Op) bool) { yieldOps(body, yield) }
}

func yieldOps(body []Stmt, yield func(*Op) bool) bool {
	for i := range body {
		if s := &body[i]; s.Kind == Do && !yield(s.Op) || !yieldOps(s.Body, yield) {
			return false
		}
	}
	return true
}
