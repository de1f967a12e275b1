package terminal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"npulab/internal/atomicfile"
	"npulab/internal/capture"
	"npulab/internal/notebook"
	"npulab/internal/output"
	"npulab/internal/shell"
)

// NotebookJob says which notebook to run, and where the results go.
type NotebookJob struct {
	Path      string
	Out, HTML string // either may be empty
	notebook.Options
}

// RunNotebook runs a notebook in its own folder, as Jupyter does, and prints its
// outputs. After a failure the results are still written, but never over the input.
func RunNotebook(ctx context.Context, p *Printer, job NotebookJob) error {
	nb, err := notebook.Read(job.Path)
	if err != nil {
		return err
	}
	name := job.Path
	if err := job.resolve(); err != nil {
		return err
	}
	if err := os.Chdir(filepath.Dir(job.Path)); err != nil {
		return err
	}
	os.Args = []string{job.Path}
	sh, err := shell.New(nil)
	if err != nil {
		return err
	}
	run, err := nb.NewRun(sh, job.Options)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}

	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	streams, err := capture.Start(func(e output.Event) {
		run.Record(e)
		p.Show(e)
	})
	if err != nil {
		return err
	}
	stdout, stderr := p.out.File, p.err.File
	p.redirected(streams.Stdout, streams.Stderr)
	failure := run.Cells(ctx, streams, p.input)
	streams.Stop()
	p.redirected(stdout, stderr)

	if failure != nil {
		failure = fmt.Errorf("%s: %w", name, failure)
		if errors.Is(failure, notebook.ErrParameter) {
			return failure
		}
		if sameFile(job.Out, job.Path) {
			job.Out = ""
		}
	}
	problems := []error{failure}
	if job.Out != "" {
		problems = append(problems, atomicfile.Write(job.Out, nb.Write))
	}
	if job.HTML != "" {
		problems = append(problems, atomicfile.Write(job.HTML, func(w io.Writer) error { return nb.WriteHTML(w, job.Path) }))
	}
	return cmp.Or(errors.Join(problems...), p.status())
}

// resolve makes the paths absolute, and finds before a long run what would fail after it.
func (job *NotebookJob) resolve() error {
	if sameFile(job.HTML, job.Path) || sameFile(job.HTML, job.Out) {
		return fmt.Errorf("--html %s would overwrite a notebook; give another file", job.HTML)
	}
	for _, path := range []*string{&job.Path, &job.Out, &job.HTML} {
		if *path == "" {
			continue
		}
		if info, err := os.Stat(filepath.Dir(*path)); err != nil || !info.IsDir() {
			return fmt.Errorf("cannot write %s: the folder %s does not exist", *path, filepath.Dir(*path))
		}
		if info, err := os.Stat(*path); err == nil && info.IsDir() {
			return fmt.Errorf("cannot write %s: it is a folder; give a file name", *path)
		}
		var err error
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB)
	}
	a, _ = filepath.Abs(a)
	b, _ = filepath.Abs(b)
	return a == b
}
