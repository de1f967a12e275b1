package hub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"npulab/internal/fileio"
)

// settings are those of huggingface_hub, from the same environment variables.
type settings struct {
	endpoint  *url.URL
	cache     string
	token     string
	noNetwork bool

	noProgress, noSymlinks      bool
	answerTimeout, stallTimeout time.Duration
}

func readSettings() (settings, error) {
	s := settings{
		noNetwork:     isSet("HF_HUB_OFFLINE") || isSet("TRANSFORMERS_OFFLINE"),
		noProgress:    isSet("HF_HUB_DISABLE_PROGRESS_BARS"),
		noSymlinks:    isSet("HF_HUB_DISABLE_SYMLINKS"),
		answerTimeout: seconds("HF_HUB_ETAG_TIMEOUT"),
		stallTimeout:  seconds("HF_HUB_DOWNLOAD_TIMEOUT"),
	}
	address := cmp.Or(strings.TrimSpace(os.Getenv("HF_ENDPOINT")), "https://huggingface.co")
	var err error
	if s.endpoint, err = url.Parse(address); err != nil || s.endpoint.Host == "" || s.endpoint.Scheme != "https" && s.endpoint.Scheme != "http" {
		return s, errors.New("HF_ENDPOINT must be an address like https://huggingface.co")
	}
	caches := cmp.Or(pathIn("XDG_CACHE_HOME"), expand("~/.cache"))
	home := cmp.Or(pathIn("HF_HOME"), filepath.Join(caches, "huggingface"))
	s.cache = cmp.Or(pathIn("HF_HUB_CACHE"), pathIn("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub"))
	if strings.HasPrefix(s.cache, "~") {
		return s, fmt.Errorf("cannot find the folder %s; set HF_HOME to a full path", s.cache)
	}
	if !isSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		s.token = strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")))
		if s.token == "" {
			saved, _ := os.ReadFile(cmp.Or(pathIn("HF_TOKEN_PATH"), filepath.Join(home, "token"))) // most users have none
			s.token = strings.TrimSpace(fileio.AsText(saved))
		}
	}
	return s, nil
}

func isSet(variable string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(strings.TrimSpace(os.Getenv(variable))))
}

func seconds(variable string) time.Duration {
	const fallback, day = 10, 24 * 60 * 60
	n, err := strconv.ParseFloat(os.Getenv(variable), 64)
	if err == nil && n > 0 {
		return time.Duration(min(n, day) * float64(time.Second))
	}
	return fallback * time.Second
}

func pathIn(variable string) string { return expand(os.Getenv(variable)) }

// expand replaces a leading ~ and the $VARIABLES that are set.
func expand(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/")) {
		path = home + path[1:]
	}
	return os.Expand(path, func(name string) string { return cmp.Or(os.Getenv(name), "$"+name) })
}
