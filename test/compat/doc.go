// Package compat keeps a file of each stored format from each release, and
// tests that this version still opens them all.
//
// A folder of testdata is never edited once its release is out. To write the
// folder of a new one, which needs clang:
//
//	go test ./test/compat -write RELEASE
package compat
