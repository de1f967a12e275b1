// Package conformance has only tests: they hold sessions against the Go
// toolchain, and against the rules in docs/cells.md.
package conformance
