"""What the tests that interop_test.go starts have in common."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nbformat
import pytest
from jupyter_client import KernelManager

TIMEOUT = 120  # only a hang reaches it


@dataclass
class Outcome:
    reply: dict
    published: list  # between busy and idle

    def contents(self, kind):
        return [m["content"] for m in self.published if m["msg_type"] == kind]

    @property
    def kinds(self):
        return [m["msg_type"] for m in self.published]

    @property
    def text(self):
        return "".join(c["text"] for c in self.contents("stream"))

    @property
    def result(self):
        assert self.reply["status"] == "ok", self.reply
        (result,) = self.contents("execute_result")
        return result["data"]["text/plain"]


class Kernel:
    def __init__(self, manager, log):
        self.manager, self.log = manager, log
        self.client = self.connect()

    def connect(self):
        client = self.manager.client()
        client.start_channels()
        client.wait_for_ready(TIMEOUT)
        return client

    def run(self, code, **options):
        return self.finish(self.client.execute(code, **options))

    def ask(self, method, *args, **options):
        return self.finish(getattr(self.client, method)(*args, **options)).reply

    def finish(self, request):
        published = self.published(request)
        while (reply := self.client.get_shell_msg(timeout=TIMEOUT))["parent_header"][
            "msg_id"
        ] != request:
            pass
        return Outcome(reply["content"], published)

    def published(self, request, until="idle", client=None):
        """Returns a request's messages up to a status or a type of message."""
        messages = []
        while True:
            message = (client or self.client).get_iopub_msg(timeout=TIMEOUT)
            if message["parent_header"].get("msg_id") != request:
                continue
            if until in (
                message["msg_type"],
                message["content"].get("execution_state"),
            ):
                return messages
            if message["msg_type"] != "status":
                messages.append(message)


@contextmanager
def running(folder, **options):
    manager = KernelManager(kernel_name="npulab", **options)
    log = folder / "kernel.log"
    with log.open("w") as stderr:
        manager.start_kernel(cwd=str(folder), stderr=stderr)
        try:
            kernel = Kernel(manager, log)
            yield kernel
            kernel.client.stop_channels()
        finally:
            if manager.has_kernel:
                manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(tmp_path):
    with running(tmp_path) as started:
        yield started


def write_notebook(path, *cells):
    spec = {"name": "npulab", "display_name": "Go (npulab)", "language": "go"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=list(cells), metadata={"kernelspec": spec}), path
    )


def run_notebook(folder, command, *cells):
    write_notebook(folder / "in.ipynb", *cells)
    path = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]
    subprocess.run(
        [sys.executable, "-m", *command],
        cwd=folder,
        env=os.environ | {"PATH": path},
        check=True,
        timeout=TIMEOUT,
    )
    notebook = nbformat.read(folder / "out.ipynb", as_version=4)
    nbformat.validate(notebook)
    return notebook
