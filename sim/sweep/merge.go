package sweep

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/version"
)

// Merge joins the shards that [KeepIn] recorded, in one folder or in several,
// into the results of the whole sweep. It fails if a point is missing.
func Merge(dirs ...string) (*Results, error) {
	if len(dirs) == 0 {
		return nil, errors.New("give the folders of the shards to merge")
	}
	var whole *manifest
	points := map[int]Point{}
	for _, dir := range dirs {
		m, err := readManifest(dir)
		if err != nil {
			return nil, err
		}
		whole = cmp.Or(whole, m)
		if m.ID != whole.ID {
			return nil, fmt.Errorf("%s and %s are of different sweeps: one has %s; run all shards alike", dirs[0], dir, differences)
		}
		if err := whole.readLogs(dir, points); err != nil {
			return nil, err
		}
	}
	r := whole.Results
	r.Points = make([]Point, 0, len(points))
	var missing []string
	for index := 1; index <= r.Total && len(missing) < shownFailures; index++ {
		if p, ok := points[index]; ok {
			r.Points = append(r.Points, p)
		} else {
			missing = append(missing, strconv.Itoa(index))
		}
	}
	if missing != nil {
		return nil, fmt.Errorf("the sweep lacks %d of its %d points, starting with %s; shard I of N has points I, I+N and so on: run it again, or add its folder%s",
			r.Total-len(points), r.Total, strings.Join(missing, ", "), whole.otherLogs(dirs))
	}
	r.FormatVersion = formatVersion
	var err error
	if r.RankedBy, err = parseObjectives(r.RankedBy, r.AccuracyIs != "", r.Workload != nil); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dirs[0], manifestName), err)
	}
	markFront(r.Points, r.RankedBy)
	return &r, nil
}

// otherLogs says why a log that seems to have the missing points does not count.
func (m *manifest) otherLogs(dirs []string) string {
	for _, dir := range dirs {
		entries, _ := os.ReadDir(filepath.Join(dir, logFolder)) // They serve only for a hint.
		for _, entry := range entries {
			if name := entry.Name(); filepath.Ext(name) == ".log" && !strings.HasPrefix(name, m.ID) {
				return fmt.Sprintf(". %s does not count, since it is of a sweep with %s", filepath.Join(dir, logFolder, name), differences)
			}
		}
	}
	return ""
}

var digestText = regexp.MustCompile(`^[0-9a-f]+$`)

func readManifest(dir string) (*manifest, error) {
	path := filepath.Join(dir, manifestName)
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file; give the folder that the shard wrote", dir)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a sweep's folder: it has no %s", dir, manifestName)
	}
	text, err := fileio.ReadText(path) // What is not text counts as damaged, below.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fileio.ErrClaimed) {
		return nil, err
	}
	var m manifest
	switch err := json.Unmarshal([]byte(text), &m); {
	case m.FormatVersion > formatVersion:
		return nil, version.CheckFormat(path, m.FormatVersion, formatVersion)
	case err != nil || m.FormatVersion < 1 || !digestText.MatchString(m.ID) || m.Total < 1 || m.Total > maxPoints:
		return nil, fmt.Errorf("%s is damaged, or is not a sweep's; move it away and run the shard again, which keeps its points", path)
	}
	return &m, nil
}
