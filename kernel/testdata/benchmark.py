"""Times this kernel and ipykernel in turn, through one client. BenchmarkBesideIPykernel runs it.

Prints a JSON object of median milliseconds.
"""

import json
import statistics
import subprocess
import sys
import time

import zmq
from jupyter_client.manager import KernelManager

TRIPS = 200


def answer(manager: KernelManager, shell: zmq.Socket[bytes], code: str) -> None:
    manager.session.send(shell, "execute_request", {"code": code, "silent": False})
    if not shell.poll(60_000):
        raise TimeoutError(code)
    _, reply = manager.session.recv(shell)
    if reply is None or reply["content"]["status"] != "ok":
        raise RuntimeError(reply)


def measure(name: str) -> tuple[float, float]:
    """Returns the seconds from launch to the first reply, and the median of later round trips."""
    manager = KernelManager(kernel_name=name)
    command, options = manager.pre_start_kernel(stderr=subprocess.DEVNULL)
    shell: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
    with shell:
        # By default a refused connection is retried after 0.1 to 0.2 s, which would be all that is measured.
        shell.reconnect_ivl, shell.linger = 2, 0
        start = time.perf_counter()
        manager._launch_kernel(command, **options)
        try:
            shell.connect(f"tcp://{manager.ip}:{manager.shell_port}")
            answer(manager, shell, "1 + 1")
            first = time.perf_counter() - start
            return first, round_trip(manager)
        finally:
            manager.shutdown_kernel(now=True)


def round_trip(manager: KernelManager) -> float:
    """From sending a cell until its reply, its result and the idle status have all been read."""
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(60)
    shell, iopub = client.shell_channel.socket, client.iopub_channel.socket
    trips = []
    for i in range(TRIPS):
        start = time.perf_counter()
        answer(manager, shell, f"{i} + 1")
        while (
            client.session.recv(iopub, mode=0)[1]["content"].get("execution_state")
            != "idle"
        ):
            pass
        trips.append(time.perf_counter() - start)
    client.stop_channels()
    return statistics.median(trips)


def main() -> None:
    kernels = {"npulab": "npulab", "ipykernel": "python3"}
    rounds = [
        {label: measure(name) for label, name in kernels.items()}
        for _ in range(int(sys.argv[1]))
    ]
    medians = {
        f"{label}-{figure}": 1000 * statistics.median(r[label][i] for r in rounds)
        for label in kernels
        for i, figure in enumerate(["start", "trip"])
    }
    print(json.dumps(medians))


if __name__ == "__main__":
    main()
