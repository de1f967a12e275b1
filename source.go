// Package npulab is the root of the module. The libraries are in npu, sim and
// viz, the session in repl, the Jupyter kernel in kernel, and the programs in cmd.
package npulab

import "embed"

// Source is the libraries' source, from which a session shows their
// documentation. Unlike a generated copy, it cannot fall behind them.
//
//go:embed npu sim viz
var Source embed.FS
