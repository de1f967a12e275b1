//go:build !amd64 && !arm64

package rtype

import "unsafe"

func firstStub() unsafe.Pointer { return nil }
