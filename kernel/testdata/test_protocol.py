"""The messaging protocol, through jupyter_client."""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import zmq
from conftest import TIMEOUT, running


def test_results_streams_and_counts(kernel):
    first = kernel.run('x := 20; fmt.Println("héllo")\nx + 1')
    assert first.kinds == ["execute_input", "stream", "execute_result"]
    assert (first.text, first.result, first.reply["execution_count"]) == (
        "héllo\n",
        "21",
        1,
    )
    assert kernel.run("x", store_history=False).reply["execution_count"] == 1
    silent = kernel.run('fmt.Println("hidden"); x++\nx', silent=True)
    assert (silent.kinds, silent.reply["execution_count"]) == ([], 1)
    last = kernel.run("x")
    assert (last.result, last.reply["execution_count"]) == ("21", 2)


def test_user_expressions(kernel):
    values = kernel.run(
        "n := 6", user_expressions={"good": "n * 7", "bad": "missing"}
    ).reply["user_expressions"]
    assert values["good"] == {
        "status": "ok",
        "data": {"text/plain": "42"},
        "metadata": {},
    }
    assert values["bad"]["status"] == "error"
    assert "missing" in values["bad"]["evalue"]


def test_stop_on_error_aborts_only_what_was_queued(kernel):
    for stop, expected in (True, "aborted"), (False, "ok"):
        # The failing cell waits for a file, so that the others are surely queued.
        gate = kernel.log.with_name(f"gate-{stop}")
        failing = kernel.client.execute(
            f"!until [ -e {gate.name} ]; do sleep 0.05; done; false", stop_on_error=stop
        )
        queued = [
            kernel.client.execute("1"),
            kernel.client.kernel_info(),
            kernel.client.execute("2"),
        ]
        gate.touch()
        assert [kernel.finish(r).reply["status"] for r in [failing, *queued]] == [
            "error",
            expected,
            "ok",
            expected,
        ]
        assert kernel.run("3").result == "3"


def test_interrupt_by_message_and_by_signal(kernel):
    kernel.run("kept := 7")
    for interrupt in (
        kernel.manager.interrupt_kernel,
        lambda: kernel.manager.signal_kernel(signal.SIGINT),
    ):
        for endless in 'fmt.Println("started")\nfor {}', "!echo started; sleep 1000":
            request = kernel.client.execute(endless)
            kernel.published(
                request, until="stream"
            )  # so output arrives while the cell runs
            interrupt()
            assert kernel.finish(request).reply["ename"] == "Interrupt"
    assert kernel.run("kept").result == "7"


def test_heartbeat_control_and_shutdown_while_busy(kernel):
    kernel.published(kernel.client.execute("for {}"), until="execute_input")
    with kernel.manager.connect_hb() as heart:
        heart.send(b"ping")
        assert heart.poll(TIMEOUT * 1000) and heart.recv() == b"ping"
    kernel.client.control_channel.send(kernel.client.session.msg("kernel_info_request"))
    assert (
        kernel.client.get_control_msg(timeout=TIMEOUT)["content"]["language_info"][
            "name"
        ]
        == "go"
    )
    kernel.client.shutdown(restart=True)
    assert kernel.client.get_control_msg(timeout=TIMEOUT)["content"] == {
        "status": "ok",
        "restart": True,
    }
    assert kernel.manager.provisioner.process.wait(TIMEOUT) == 0


def test_restart_forgets_names_and_keeps_history(kernel):
    kernel.run("forgotten := 1")
    kernel.manager.restart_kernel()
    kernel.client.wait_for_ready(TIMEOUT)
    reply = kernel.run("forgotten").reply
    assert (reply["status"], reply["execution_count"]) == ("error", 1)
    ((_, line, code),) = kernel.ask(
        "history", hist_access_type="range", session=-1, start=0
    )["history"]
    assert (line, code) == (1, "forgotten := 1")


def test_reading_stdin_asks_the_client(kernel):
    request = kernel.client.execute(
        'var name string; fmt.Print("name? "); fmt.Scanln(&name)\nname + "!"'
    )
    assert (
        kernel.client.get_stdin_msg(timeout=TIMEOUT)["parent_header"]["msg_id"]
        == request
    )
    kernel.client.input("Zoë")
    outcome = kernel.finish(request)
    assert outcome.text == "name? "
    assert "Zoë!" in outcome.result
    assert (
        "EOF"
        in kernel.run(
            "_, err := fmt.Scanln(&name)\nerr.Error()", allow_stdin=False
        ).result
    )


def test_second_client_sees_output_but_not_replies(kernel):
    other = kernel.connect()
    request = kernel.client.execute("6 * 7")
    assert kernel.finish(request).result == "42"
    assert (
        kernel.published(request, client=other)[-1]["content"]["data"]["text/plain"]
        == "42"
    )
    while other.shell_channel.msg_ready():
        assert other.get_shell_msg()["msg_type"] == "kernel_info_reply"
    other.stop_channels()


def test_ipc():
    with (
        tempfile.TemporaryDirectory() as short,  # socket paths must be short
        running(Path(short), transport="ipc", ip=f"{short}/k") as kernel,
    ):
        assert kernel.run("6 * 7").result == "42"


def test_comms_are_declined(kernel):
    assert kernel.ask("comm_info") == {"status": "ok", "comms": {}}
    message = kernel.client.session.msg(
        "comm_open", {"comm_id": "c", "target_name": "jupyter.widget", "data": {}}
    )
    kernel.client.shell_channel.send(message)
    (closed,) = kernel.published(message["header"]["msg_id"])
    assert (closed["msg_type"], closed["content"]["comm_id"]) == ("comm_close", "c")


def test_bad_messages_are_logged_and_run_nothing(kernel):
    kernel.run("runs := 0")
    session = kernel.client.session

    def frames(content=None):
        return session.serialize(
            session.msg("execute_request", content or {"code": "runs++"})
        )

    good, forged = frames(), frames()
    forged[1] = forged[1][::-1]
    oversized = frames({"code": "runs++ //" + "x" * (64 << 20)})
    with kernel.manager.connect_shell() as shell:
        for message in (
            good,
            good,
            forged,
            frames()[:4],
            [b"noise"],
            oversized,
            frames({"code": ["runs++"]}),
        ):
            shell.send_multipart(message)
        statuses = []
        for _ in range(2):
            assert shell.poll(TIMEOUT * 1000)
            statuses.append(session.recv(shell)[1]["content"]["status"])
    assert statuses == ["ok", "error"]
    assert kernel.run("runs").result == "1"
    for words in (
        "replayed",
        "bad signature",
        "frames are missing",
        "more than 67108864 bytes",
        "cannot unmarshal",
    ):
        assert words in kernel.log.read_text()


def test_client_with_zmtp_heartbeats_gets_its_reply(kernel):
    info = kernel.manager.get_connection_info()
    with zmq.Context.instance().socket(zmq.DEALER) as shell:
        shell.heartbeat_ivl, shell.heartbeat_timeout, shell.linger = 20, 1500, 0
        shell.connect(f"tcp://{info['ip']}:{info['shell_port']}")
        kernel.client.session.send(shell, "execute_request", {"code": "!sleep 2"})
        assert shell.poll(TIMEOUT * 1000)
        assert kernel.client.session.recv(shell)[1]["content"]["status"] == "ok"


def test_kernel_exits_when_its_parent_is_gone():
    parent = """
import os, jupyter_client
manager, client = jupyter_client.manager.start_new_kernel(kernel_name="npulab", stdout=2)
client.execute("for {}")
print(manager.provisioner.pid, flush=True)
os._exit(0)
"""
    pid = int(
        subprocess.run(
            [sys.executable, "-c", parent], stdout=subprocess.PIPE, check=True
        ).stdout
    )
    deadline = time.monotonic() + TIMEOUT
    try:
        while (orphan := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                orphan.kill()
                raise AssertionError("the kernel outlived its parent")
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass


def test_streams_and_displays_keep_their_order(kernel):
    code = 'import ("log"; "os")\nlog.SetFlags(0)\nfmt.Print(1); os.Stderr.WriteString("2"); fmt.Print(3); log.Print(4)'
    published = kernel.run(code + "\ndisplay(5)\n!echo 6\nprintln(7)\n8").published[1:]
    assert [
        (
            m["content"].get("name"),
            m["content"].get("text") or m["content"]["data"]["text/plain"],
        )
        for m in published
    ] == [
        ("stdout", "1"),
        ("stderr", "2"),
        ("stdout", "3"),
        ("stderr", "4\n"),
        (None, "5"),
        ("stdout", "6\n"),
        ("stderr", "7\n"),
        (None, "8"),
    ]


def test_cursor_positions_count_code_points(kernel):
    code = 'größe := "😀"; fmt.Println(grö, 1)'
    cursor = code.index(",")
    reply = kernel.ask("complete", code, cursor)
    assert (reply["matches"], reply["cursor_start"], reply["cursor_end"]) == (
        ["größe"],
        cursor - 3,
        cursor,
    )
    assert (
        "Println formats"
        in kernel.ask("inspect", code, code.index("ln"))["data"]["text/plain"]
    )
    assert kernel.ask("complete", "", 99)["status"] == "ok"


def test_input_and_its_interrupt(kernel):
    request = kernel.client.execute('len(inputPassword("secret? "))')
    assert kernel.client.get_stdin_msg(timeout=TIMEOUT)["content"] == {
        "prompt": "secret? ",
        "password": True,
    }
    kernel.client.input("abc")
    assert kernel.finish(request).result == "3"
    for code in 'input("")', "var n int; fmt.Scan(&n)":
        request = kernel.client.execute(code)
        kernel.client.get_stdin_msg(timeout=TIMEOUT)
        kernel.manager.interrupt_kernel()
        assert kernel.finish(request).reply["ename"] == "Interrupt"
    assert (
        "takes no input" in kernel.run('input("")', allow_stdin=False).reply["evalue"]
    )


def test_displays_and_progress_bars_update_in_place(kernel):
    outcome = kernel.run('updateDisplay("n", 1); updateDisplay("n", 2); clearOutput()')
    assert outcome.kinds[1:] == ["display_data", "update_display_data", "clear_output"]
    assert outcome.contents("update_display_data")[0]["transient"] == {
        "display_id": "n"
    }

    request = kernel.client.execute(
        'import "time"\n%timeit -n 1 -r 1000 time.Sleep(time.Second)'
    )
    bar = kernel.published(request, until="update_display_data")[-1]["content"]
    kernel.manager.interrupt_kernel()
    last = kernel.finish(request).contents("update_display_data")[-1]
    assert last["transient"] == bar["transient"]
    assert "/1000" in last["data"]["text/plain"]


def test_load_runs_a_file_and_offers_its_text(kernel):
    kernel.run("%%writefile lib.go\nloaded := 42")
    (payload,) = kernel.run("%load lib.go").reply["payload"]
    assert payload == {
        "source": "set_next_input",
        "text": "// %load lib.go\nloaded := 42\n",
        "replace": True,
    }
    assert kernel.run("loaded").result == "42"


def test_several_questions_make_one_page(kernel):
    (payload,) = kernel.run("math.Abs?\nmath.Pi?").reply["payload"]
    page = payload["data"]["text/plain"]
    assert "math.Abs" in page
    assert "math.Pi" in page


def test_exit_asks_a_console_to_leave(kernel):
    assert kernel.run("exit").reply["payload"] == [
        {"source": "ask_exit", "keepkernel": False}
    ]
    assert kernel.run("exit := 3\nexit").result == kernel.run("exit").result == "3"


def test_a_kernel_that_crashes_says_why(kernel):
    other = kernel.connect()
    request = kernel.client.execute('import "runtime"; runtime.SetFinalizer(1, nil)')
    outcome = kernel.finish(request)
    assert (outcome.reply["ename"], outcome.reply["execution_count"]) == ("Crash", 1)
    assert "SetFinalizer: first argument is int" in outcome.reply["evalue"]
    assert outcome.contents("error")[0]["evalue"] == outcome.reply["evalue"]
    assert kernel.published(request, client=other)[-1]["msg_type"] == "error"
    other.stop_channels()

    kernel.manager.restart_kernel(now=True)
    kernel.client.wait_for_ready(TIMEOUT)
    assert kernel.run("6 * 7").result == "42"


def test_a_kernel_that_is_killed_says_so(kernel):
    request = kernel.client.execute('fmt.Println("waiting"); select {}')
    kernel.published(request, until="stream")
    psutil.Process(kernel.manager.provisioner.pid).kill()
    assert "was killed" in kernel.finish(request).reply["evalue"]
