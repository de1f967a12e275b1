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
	"strings"
	"syscall"

	"npulab/internal/fileio"
	"npulab/repl/capture"
	"npulab/repl/notebook"
	"npulab/repl/output"
	"npulab/repl/shell"
)

// NotebookJob says which notebook to run, and where the results go.
type NotebookJob struct {
	Path      string
	Out, HTML string // either may be empty
	notebook.Options
}

// RunNotebook runs a notebook in its own folder, as Jupyter does, and prints its
// outputs. The results are written as it goes and after a failure too, but over the input only on success.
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
	whole := results{job.Path, job.Out, job.HTML}
	partial := whole
	if fileio.Same(job.Out, job.Path) {
		partial.Out = partialName(job.Path)
	}
	if early := partial.rewritable(); early.Out+early.HTML != "" {
		monitor.Send(note{Results: &early})
		job.Journal = func(s notebook.Step) { monitor.Send(note{Step: s}) }
		job.Checkpoint = func() { _ = early.write(nb) } // the last write reports what is wrong
	}
	run, err := nb.NewRun(sh, job.Options)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}

	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, signals...)
	defer stop()
	streams, err := capture.Start(func(e output.Event) {
		run.Record(e)
		p.show(e)
	})
	if err != nil {
		return err
	}
	stdout, stderr := p.out.File, p.err.File
	p.redirected(streams.Stdout, streams.Stderr)
	failure := run.Cells(ctx, streams, p.input)
	streams.Stop()
	p.redirected(stdout, stderr)

	if failure == nil {
		if err = whole.write(nb); err == nil && partial != whole {
			os.Remove(partial.Out)
		}
		return cmp.Or(err, p.status())
	}
	failure = fmt.Errorf("%s: %w", name, failure)
	if errors.Is(failure, notebook.ErrParameter) {
		return failure
	}
	if err = partial.write(nb); err == nil && partial != whole {
		failure = fmt.Errorf("%w; it is unchanged, and the outputs are in %s", failure, filepath.Base(partial.Out))
	}
	return errors.Join(failure, err)
}

// results names the notebook that is run, and the files that it is written to, which may be empty.
type results struct{ Source, Out, HTML string }

func (r results) write(nb *notebook.Notebook) (err error) {
	if r.Out != "" {
		err = fileio.WriteAtomic(r.Out, nb.Write)
	}
	if r.HTML != "" {
		err = errors.Join(err, fileio.WriteAtomic(r.HTML, func(w io.Writer) error { return nb.WriteHTML(w, r.Source) }))
	}
	return err
}

// rewritable leaves out pipes and devices, which would get each version in turn.
func (r results) rewritable() results {
	for _, path := range []*string{&r.Out, &r.HTML} {
		if info, err := os.Stat(*path); err == nil && !info.Mode().IsRegular() || strings.HasPrefix(*path, "/dev/") && !strings.HasPrefix(*path, "/dev/shm/") {
			*path = ""
		}
	}
	return r
}

// partialName returns an unused name, beside a notebook, for its unfinished run.
func partialName(path string) string {
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	for n, name := 2, stem+".partial.ipynb"; ; n, name = n+1, fmt.Sprintf("%s.partial-%d.ipynb", stem, n) {
		if _, err := os.Lstat(name); err != nil {
			return name
		}
	}
}

// resolve makes the paths absolute, and finds before a long run what would fail after it.
func (job *NotebookJob) resolve() error {
	if fileio.Same(job.HTML, job.Path) || fileio.Same(job.HTML, job.Out) {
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
	return cmp.Or(fileio.CheckEarlier(job.Out, ".ipynb", `"cells"`), fileio.CheckEarlier(job.HTML, ".html", "<html"))
}
