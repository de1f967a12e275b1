package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

// reference is what follows "hf:": OWNER/NAME[@REVISION][/FILE].
type reference struct {
	repository string
	revision   string
	file       string // or a folder, or nothing
}

var (
	namePattern = regexp.MustCompile(`^(\w[\w.-]{0,95}/\w[\w.-]{0,95})(?:@(refs/pr/\d+|refs/convert/\w+|[^/]+))?(?:/(.*))?$`)
	// Git's hashes, of commits and of files, are SHA-1 or SHA-256. A file in LFS is known by its plain SHA-256.
	hashPattern = regexp.MustCompile(`^[0-9a-f]{40}$|^[0-9a-f]{64}$`)
)

// parseName reads a name. A slash in a branch's name is written %2F.
func parseName(text string) (reference, error) {
	parts := namePattern.FindStringSubmatch(strings.TrimPrefix(text, "//"))
	if parts == nil || strings.Contains(parts[1], "--") || strings.Contains(parts[1], "..") {
		return reference{}, errors.New("write hf:OWNER/NAME, to which @REVISION and then /FILE may be added")
	}
	n := reference{parts[1], "main", strings.TrimSuffix(parts[3], "/")}
	if parts[2] != "" {
		n.revision, _ = url.PathUnescape(parts[2])
	}
	if !isLocal(n.revision) {
		return reference{}, fmt.Errorf("%q is not a branch, a tag or a commit", parts[2])
	}
	if n.file != "" && !isLocal(n.file) {
		return reference{}, fmt.Errorf("%q is not a path within a repository", n.file)
	}
	return n, nil
}

// isLocal says whether a path with slashes stays within its folder, on every system.
func isLocal(path string) bool {
	return path != "." && fs.ValidPath(path) && !strings.ContainsAny(path, "\\\x00") && filepath.IsLocal(path)
}

// CachedName returns the name, without its owner, of the repository whose
// snapshot in a cache holds path. It is "" for any other path.
func CachedName(path string) string {
	parts := strings.Split(filepath.ToSlash(path), "/")
	for i := len(parts) - 2; i > 0; i-- {
		if folder := parts[i-1]; parts[i] == "snapshots" && strings.HasPrefix(folder, "models--") {
			return folder[strings.LastIndex(folder, "--")+2:]
		}
	}
	return ""
}
