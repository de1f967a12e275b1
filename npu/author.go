package npu

import "context"

// An Author is the language model that a graph is a step of. It can write text to calibrate on.
type Author interface {
	// Window returns a graph from "input_ids" to "logits" for one sequence of that many tokens, or of the model's context if that is less.
	Window(tokens int) (*Graph, error)
	// Write returns the ids of that many tokens, which are the same each time.
	Write(ctx context.Context, tokens int) ([]int, error)
}

// SetAuthor says which language model the graph is a step of. [Graph.Rewrite] does not pass it on.
func (g *Graph) SetAuthor(a Author) { g.author = a }

// Author returns what [Graph.SetAuthor] was given, or nil.
func (g *Graph) Author() Author { return g.author }
