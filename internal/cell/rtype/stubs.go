//go:build amd64 || arm64

package rtype

import "unsafe"

// Supported reports whether cells can run on this architecture.
const Supported = true

func firstStub() unsafe.Pointer
