package sweep

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/version"
	"npulab/npu/graphfile"
)

// A sweep's folder holds a manifest, which names the latest sweep, and a log for
// each shard of each sweep. A line of a log is a CRC-32 and a point's JSON. Lines
// are only ever appended, so a kill can spoil no more than the last; a spoilt
// line is passed over, and its point is timed again. The manifests of earlier
// sweeps are kept beside their logs.
const (
	manifestName   = "sweep.json"
	manifestFormat = "sweep"
	logFolder      = "points"
	longestLine    = 4 << 20
)

type manifest struct {
	// ID is a digest of all that the points depend on.
	ID string `json:"id"`
	Results
}

// journal is a shard's log. With no file it records nothing.
type journal struct {
	file   *os.File
	points map[int]Point // recorded earlier, by any shard
}

func (j *job) openJournal(r *Results, scores []*float64) (_ *journal, err error) {
	log := &journal{points: map[int]Point{}}
	if j.dir == "" {
		return log, nil
	}
	m := manifest{Results: *r}
	if m.ID, err = j.digest(*r, scores); err != nil {
		return nil, err
	}
	if err := m.install(j.dir, j.shards > 1); err != nil {
		return nil, err
	}
	if err := m.readLogs(j.dir, log.points); err != nil {
		return nil, err
	}
	path := filepath.Join(j.dir, logFolder, fmt.Sprintf("%s-%dof%d.log", m.ID, j.shard, j.shards))
	if log.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
		return nil, fmt.Errorf("cannot record the sweep: %w", err)
	}
	if _, err := log.file.WriteString("\n"); err != nil { // ends a line that a kill cut short
		return nil, errors.Join(fmt.Errorf("cannot record the sweep: %w", err), log.close())
	}
	return log, nil
}

// install makes m the folder's manifest.
func (m *manifest) install(dir string, isShard bool) error {
	if err := os.MkdirAll(filepath.Join(dir, logFolder), 0o777); err != nil {
		return fmt.Errorf("cannot make the sweep's folder: %w", err)
	}
	path := filepath.Join(dir, manifestName)
	if _, err := os.Stat(path); err == nil {
		earlier, err := readManifest(dir)
		if err == nil && earlier.ID != m.ID {
			err = earlier.setAside(dir, isShard)
		}
		if err != nil {
			return err
		}
		fileio.Adopt(path, manifestFormat)
	}
	return m.save(path)
}

// setAside makes way for another sweep. It refuses a shard of that one if this one
// is unfinished, since the shard was surely meant to add to it.
func (m *manifest) setAside(dir string, forShard bool) error {
	points := map[int]Point{}
	if forShard && m.readLogs(dir, points) == nil && len(points) > 0 && len(points) < m.Total {
		cause, cure := "with "+differences, "run this shard as the others were run"
		if m.FormatVersion < formatVersion {
			cause, cure = "that an earlier version of npulab timed", "finish it with that version"
		}
		return fmt.Errorf("%s holds %d of the %d points of a sweep %s, so this shard cannot add to it; %s, or run all shards in a new folder",
			dir, len(points), m.Total, cause, cure)
	}
	return m.save(filepath.Join(dir, logFolder, m.ID+".json"))
}

func (m *manifest) save(path string) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return fileio.WriteBytes(path, manifestFormat, append(text, '\n'))
}

// differences are what gives a sweep another digest.
const differences = "another model, board, list of values, option, accuracy or version of npulab"

// digest takes in the scores, so it needs neither the weights nor the samples.
func (j *job) digest(r Results, scores []*float64) (string, error) {
	r.RankedBy = nil // The same points serve any ranking.
	options := j.options
	if j.incomparable && j.shards > 1 {
		return "", errors.New("shards cannot be merged if CompileWith adds a pass, since its code cannot be compared; run the sweep whole, or leave out KeepIn and join the shards' Points")
	}
	if j.incomparable {
		options = rand.Text() // No other run counts as the same sweep.
	}
	parts := []any{version.String(), r, scores, j.sides, j.schemes, j.fields, options}
	if r.Workload != nil {
		parts = append(parts, j.batches)
	}
	for _, d := range j.boards {
		parts = append(parts, d.String())
	}
	for _, g := range j.graphs {
		shapes, err := graphfile.Encode(g, nil)
		if err != nil {
			return "", err
		}
		parts = append(parts, shapes)
	}
	hash := sha256.New()
	err := json.NewEncoder(hash).Encode(parts)
	return hex.EncodeToString(hash.Sum(nil)[:8]), err
}

// add may be called from many goroutines: each line is one write.
func (l *journal) add(p *Point) error {
	if l.file == nil {
		return nil
	}
	text, err := json.Marshal(p)
	if err == nil {
		_, err = fmt.Fprintf(l.file, "%08x %s\n", crc32.ChecksumIEEE(text), text)
	}
	if err != nil {
		return fmt.Errorf("cannot record the sweep: %w", err)
	}
	return nil
}

func (l *journal) close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}

func (m *manifest) readLogs(dir string, into map[int]Point) error {
	entries, err := os.ReadDir(filepath.Join(dir, logFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read the sweep's points: %w", err)
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), m.ID+"-") {
			continue
		}
		path := filepath.Join(dir, logFolder, entry.Name())
		f, err := fileio.Open(path)
		if err == nil {
			err = errors.Join(m.readLog(f, into), f.Close())
		}
		if err != nil {
			return fmt.Errorf("cannot read %s: %w; remove it, and run that shard again", path, err)
		}
	}
	return nil
}

func (m *manifest) readLog(log io.Reader, into map[int]Point) error {
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, longestLine)
	for lines.Scan() {
		var p Point
		sum, text, _ := strings.Cut(lines.Text(), " ")
		if sum == fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(text))) && json.Unmarshal([]byte(text), &p) == nil &&
			p.Index >= 1 && p.Index <= m.Total && len(p.Values) == len(m.Fields) {
			if m.FormatVersion == 1 && p.Cost != nil { // Version 1 counted cache hits, and does not say whether the board had a cache.
				p.GlobalBytes, p.DRAMBytes, p.DRAMUnknown = p.DRAMBytes, 0, true
			}
			into[p.Index] = p
		}
	}
	return lines.Err()
}
