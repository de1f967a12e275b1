"""Jupyter's own conformance suite, with every sample filled in."""

# ruff: noqa: RUF012  (the suite takes its samples as class attributes)

import jupyter_kernel_test


class TestKernel(jupyter_kernel_test.KernelTests):
    kernel_name = "npulab"
    language_name = "go"
    file_extension = ".go"

    code_hello_world = 'fmt.Println("hello, world")'
    code_stderr = 'import "os"\nfmt.Fprintln(os.Stderr, "oops")'
    completion_samples = [
        {"text": "fmt.Sprint", "matches": {"Sprint", "Sprintf", "Sprintln"}},
        {"text": 'npu.NewGraph("g").Outpu', "matches": {"Output", "Outputs"}},
        {"text": "%tim", "matches": {"%time", "%timeit"}},
    ]
    complete_code_samples = [
        "1",
        "x := 1\nfunc f() {}",
        "%who",
        "fmt.Println?",
        "if true {\n}",
    ]
    incomplete_code_samples = [
        "func f() {",
        "x := `raw",
        "1 +",
        "f(1,",
        "/* note",
        "%%time",
    ]
    invalid_code_samples = ["x := )", "1 2", "func 7() {}", 'x := "open']
    code_page_something = "fmt.Println?"
    code_generate_error = 'panic("boom")'
    code_execute_result = [
        {"code": "6 * 7", "result": "42"},
        {"code": "[]int{1, 2}", "result": "[1 2]"},
        {"code": "math.Sqrt(2.25)", "result": "1.5"},
    ]
    code_display_data = [
        {"code": "display(42)", "mime": "text/plain"},
        {
            "code": "type page string\n"
            'func (p page) MIMEBundle() (map[string][]byte, error) { return map[string][]byte{"text/html": []byte(p)}, nil }\n'
            'display(page("<b>bold</b>"))',
            "mime": "text/html",
        },
    ]
    code_history_pattern = "6 ? 7*"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "fmt.Println"
    code_clear_output = "clearOutput()"


class TestWelcome(jupyter_kernel_test.IopubWelcomeTests):
    kernel_name = "npulab"
    support_iopub_welcome = True
