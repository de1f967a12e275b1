package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"
)

// A member is a file of an archive.
type member struct {
	name   string // within the archive's one folder
	source string
	mode   fs.FileMode
}

// modified is every member's time, so that one commit always gives the same bytes. ZIP has no earlier year.
var modified = time.Date(1980, time.February, 1, 0, 0, 0, 0, time.UTC)

func packTar(w io.Writer, folder string, members []member) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	err := copyMembers(members, func(m member, size int) (io.Writer, error) {
		return archive, archive.WriteHeader(&tar.Header{Name: path.Join(folder, m.name), Mode: int64(m.mode), Size: int64(size), ModTime: modified})
	})
	return errors.Join(err, archive.Close(), compressed.Close())
}

func packZip(w io.Writer, folder string, members []member) error {
	archive := zip.NewWriter(w)
	err := copyMembers(members, func(m member, _ int) (io.Writer, error) {
		header := &zip.FileHeader{Name: path.Join(folder, m.name), Method: zip.Deflate, Modified: modified}
		header.SetMode(m.mode)
		return archive.CreateHeader(header)
	})
	return errors.Join(err, archive.Close())
}

func copyMembers(members []member, begin func(m member, size int) (io.Writer, error)) error {
	for _, m := range members {
		data, err := os.ReadFile(m.source)
		if err != nil {
			return err
		}
		w, err := begin(m, len(data))
		if err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}
