package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxListingBytes = 32 << 20

// RoundTrip adds the token to each request for the endpoint itself. A redirect
// to any other scheme, host or port so goes without it.
func (s settings) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.token != "" && r.URL.Scheme == s.endpoint.Scheme && r.URL.Host == s.endpoint.Host {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+s.token)
	}
	return http.DefaultTransport.RoundTrip(r)
}

// request asks for an escaped path of the endpoint, or for a span of its bytes unless that is empty.
func (s settings) request(ctx context.Context, method, path, span string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(s.endpoint.String(), "/")+"/"+path, nil)
	if err != nil {
		return nil, err
	}
	r.Header.Set("User-Agent", "npulab")
	r.Header.Set("Accept-Encoding", "identity") // sizes and ranges are then the file's own
	if span != "" {
		r.Header.Set("Range", span)
	}
	client := http.Client{Transport: s, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if method == http.MethodHead && next.Response.Header.Get("X-Linked-Size") != "" {
			return http.ErrUseLastResponse // the Hub describes a large file as it redirects to its store
		}
		if len(via) >= 10 {
			return errors.New("it redirects without end")
		}
		return nil
	}}
	response, err := client.Do(r)
	if e, ok := errors.AsType[*url.Error](err); ok { // its address may hold a signature
		return nil, transientError{error: fmt.Errorf("cannot reach %s: %w", s.endpoint.Host, cmp.Or(context.Cause(ctx), e.Err))}
	}
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		response.Body.Close()
		return nil, s.refusal(response)
	}
	return response, err
}

func (s settings) refusal(r *http.Response) error {
	advice := "set HF_TOKEN to a token that may read it"
	if s.token != "" {
		advice = "see that your token may read it"
	}
	answer := fmt.Sprintf("%s answers %d", s.endpoint.Host, r.StatusCode)
	switch code := r.Header.Get("X-Error-Code"); {
	case r.StatusCode >= http.StatusInternalServerError || r.StatusCode == http.StatusTooManyRequests || r.StatusCode == http.StatusRequestTimeout:
		wait, when := askedWait(r), "later"
		if wait > 0 {
			when = fmt.Sprint("in ", wait.Round(time.Second))
		}
		return transientError{fmt.Errorf("%s; try again %s", answer, when), wait}
	case code == "GatedRepo":
		return fmt.Errorf("%s: the model is gated; accept its terms on its page, and %s", answer, advice)
	case code == "RevisionNotFound":
		return fmt.Errorf("%s: the model has no such branch, tag or commit", answer)
	}
	return fmt.Errorf("%s; check the name, and if the model is private, %s", answer, advice)
}

// list returns the commit that a revision stands for, and its files.
func (s settings) list(ctx context.Context, n reference) (commit string, files []string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.answerTimeout, errNoAnswer)
	defer cancel()
	response, err := s.request(ctx, http.MethodGet, "api/models/"+n.repository+"/revision/"+url.PathEscape(n.revision), "")
	if err != nil {
		return "", nil, err
	}
	defer response.Body.Close()
	var listing struct {
		SHA      string
		Siblings []struct{ RFilename string }
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxListingBytes)).Decode(&listing) != nil || !hashPattern.MatchString(listing.SHA) {
		return "", nil, transientError{error: fmt.Errorf("%s does not answer as a model hub does; check HF_ENDPOINT and any proxy", s.endpoint.Host)}
	}
	for _, sibling := range listing.Siblings {
		if isLocal(sibling.RFilename) {
			files = append(files, sibling.RFilename)
		}
	}
	slices.Sort(files)
	return listing.SHA, files, nil
}

var errNoAnswer = errors.New("it gave no answer in time (HF_HUB_ETAG_TIMEOUT)")

// remoteFile is a file of one commit.
type remoteFile struct {
	name, address string
	hash          string
	size          int64
}

func (r *repository) describe(ctx context.Context, name string) (remoteFile, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.answerTimeout, errNoAnswer)
	defer cancel()
	f := remoteFile{name: name, address: r.name.repository + "/resolve/" + r.commit + (&url.URL{Path: "/" + name}).EscapedPath()}
	response, err := r.request(ctx, http.MethodHead, f.address, "")
	if err != nil {
		return f, err
	}
	response.Body.Close()
	header := response.Header
	f.hash = strings.Trim(strings.TrimPrefix(cmp.Or(header.Get("X-Linked-Etag"), header.Get("ETag")), "W/"), `"`)
	f.size, err = strconv.ParseInt(cmp.Or(header.Get("X-Linked-Size"), header.Get("Content-Length")), 10, 64)
	if err != nil || f.size < 0 || !hashPattern.MatchString(f.hash) {
		return f, fmt.Errorf("%s gives no size and checksum for it, so it could not be verified", r.endpoint.Host)
	}
	return f, nil
}
