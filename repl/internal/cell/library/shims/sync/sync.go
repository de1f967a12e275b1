// Package sync stands in for the generic functions of its namesake.
package sync

import "sync"

// OnceValue is sync.OnceValue.
func OnceValue[T any](f func() T) func() T {
	var v T
	once := sync.OnceFunc(func() { v = f() })
	return func() T { once(); return v }
}

// OnceValues is sync.OnceValues.
func OnceValues[T, U any](f func() (T, U)) func() (T, U) {
	var v T
	var w U
	once := sync.OnceFunc(func() { v, w = f() })
	return func() (T, U) { once(); return v, w }
}
