"""Floods lose nothing, and the kernel's memory does not follow their size."""

import threading
from contextlib import contextmanager

import psutil
import zmq
from conftest import TIMEOUT

MB = 1 << 20


@contextmanager
def memory_grows_less_than(limit, kernel, what):
    process = psutil.Process(kernel.manager.provisioner.pid)
    kernel.run("1")
    sizes, done = [process.memory_info().rss], threading.Event()

    def watch():
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    print(
        f"\n{what}: resident memory went from {sizes[0] // MB} MB to a peak of {max(sizes) // MB} MB"
    )
    assert max(sizes) - sizes[0] < limit


def test_a_million_lines(kernel):
    with memory_grows_less_than(100 * MB, kernel, "a million lines"):
        outcome = kernel.run("for i := 0; i < 1000000; i++ { fmt.Println(i) }")
    assert outcome.reply["status"] == "ok"
    assert outcome.text.splitlines() == [str(i) for i in range(1_000_000)]
    times = [m["header"]["date"] for m in outcome.published]
    seconds = (times[-1] - times[0]).total_seconds()
    print(f"in {len(times)} messages over {seconds:.1f} s")
    assert len(times) < 20 + 25 * seconds


def test_ten_thousand_requests(kernel):
    kernel.run("n := 0")
    with memory_grows_less_than(400 * MB, kernel, "10,000 requests"):
        # The client reads nothing until it has sent all, and no output until it has every reply.
        requests = [kernel.client.execute("n++") for _ in range(10_000)]
        replies = [kernel.client.get_shell_msg(timeout=TIMEOUT) for _ in requests]
    assert [r["parent_header"]["msg_id"] for r in replies] == requests
    assert {r["content"]["status"] for r in replies} == {"ok"}
    for request in requests:
        assert len(kernel.published(request)) == 1  # the input, and then idle
    assert kernel.run("n").result == "10000"


def test_a_client_that_stops_reading(kernel):
    info = kernel.manager.get_connection_info()
    with zmq.Context.instance().socket(zmq.SUB) as stalled:
        stalled.rcvhwm, stalled.linger = 1, 0
        stalled.subscribe(b"")
        stalled.connect(f"tcp://{info['ip']}:{info['iopub_port']}")
        assert stalled.poll(TIMEOUT * 1000)  # its welcome
        kernel.run('import "strings"')
        kernel.run('line := strings.Repeat("x", 9999)')
        with memory_grows_less_than(300 * MB, kernel, "600 MB past a stalled client"):
            for _ in range(60):
                outcome = kernel.run("for i := 0; i < 1000; i++ { fmt.Println(line) }")
                assert (outcome.reply["status"], len(outcome.text)) == (
                    "ok",
                    10_000_000,
                )
    assert "has stopped reading" in kernel.log.read_text()
