"""Whole notebooks, under the programs that people run them with."""

import pytest
from conftest import run_notebook
from nbformat.v4 import new_code_cell

RUNNERS = {
    "jupyter execute": ["jupyter", "execute", "in.ipynb", "--output=out"],
    "nbconvert": [
        "jupyter",
        "nbconvert",
        "--execute",
        "--to=notebook",
        "in.ipynb",
        "--output=out",
    ],
    "papermill": ["papermill", "in.ipynb", "out.ipynb"],
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_runner(tmp_path, runner):
    cells = new_code_cell("n := 6"), new_code_cell('fmt.Println("n is", n)\nn * 7')
    notebook = run_notebook(tmp_path, RUNNERS[runner], *cells)
    printed, result = notebook.cells[1].outputs
    assert (printed.text, result.data["text/plain"]) == ("n is 6\n", "42")
    assert notebook.metadata.language_info.name == "go"


def test_papermill_parameters(tmp_path):
    """papermill knows no Go, but the assignments that it writes for C# are Go too."""
    command = [
        *RUNNERS["papermill"],
        "-l",
        ".net-csharp",
        "-p",
        "n",
        "3",
        "-p",
        "word",
        "ab",
    ]
    defaults = new_code_cell('n, word := 1, "x"', metadata={"tags": ["parameters"]})
    notebook = run_notebook(tmp_path, command, defaults, new_code_cell("n * len(word)"))
    assert notebook.cells[-1].outputs[0].data["text/plain"] == "6"
