//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestFinishedCellsSurviveEverySignal(t *testing.T) {
	const notebook = `{"nbformat": 4, "cells": [{"cell_type": "code", "source": "6 * 7"},
		{"cell_type": "code", "source": "fmt.Println(\"waiting\"); select {}"}]}`
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			dir, env := workspace(t)
			if err := os.WriteFile(filepath.Join(dir, "nb.ipynb"), []byte(notebook), 0o600); err != nil {
				t.Fatal(err)
			}
			saved := func() string {
				text, _ := os.ReadFile(filepath.Join(dir, "out.ipynb"))
				return string(text)
			}
			command := exec.Command("sh", "-c", "exec npurepl nb.ipynb --out out.ipynb 2>&1")
			command.Dir, command.Env, command.SysProcAttr = dir, env, &syscall.SysProcAttr{Setpgid: true}
			printed, err := command.StdoutPipe()
			if err != nil || command.Start() != nil {
				t.Fatal(err)
			}
			for lines := bufio.NewScanner(printed); lines.Scan() && lines.Text() != "waiting"; {
			}
			if !strings.Contains(saved(), `"42"`) { // this is what a loss of the whole machine leaves
				t.Errorf("while the second cell runs, the file has:\n%s", saved())
			}
			if err := syscall.Kill(-command.Process.Pid, signal); err != nil {
				t.Fatal(err)
			}
			rest, _ := io.ReadAll(printed)
			if command.Wait() == nil || len(rest) > 1000 {
				t.Errorf("it ended with %v, after:\n%s", command.ProcessState, rest)
			}
			if text := saved(); !strings.Contains(text, `"42"`) || !strings.Contains(text, `"waiting\n"`) || !strings.Contains(text, `"ename"`) {
				t.Errorf("the file has:\n%s", text)
			}
			if files, _ := os.ReadDir(dir); len(files) != 2 {
				t.Errorf("the folder has %v", files)
			}
		})
	}
}
