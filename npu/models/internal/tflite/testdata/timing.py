"""timing.py FILE.tflite ... prints the CPU time of one run on each peer, on one thread, in milliseconds."""

import sys
import time
from pathlib import Path

import numpy as np
from model import Interpreter, litert, ports, runtime


def milliseconds(run):
    run()
    start, count = time.process_time(), 0
    while time.process_time() - start < 0.5:
        run()
        count += 1
    return f"{(time.process_time() - start) / count * 1000:.3g}"


for path in map(Path, sys.argv[1:]):
    file, times = path.read_bytes(), {}
    _, shape, dtype = ports(file)[0][0]
    x = np.random.default_rng(1).integers(0, 128, shape).astype(dtype)
    if "-int8" in path.name:
        micro = runtime.Interpreter.from_bytes(file, arena_size=1 << 22)
        micro.set_input(x, 0)
        times["TFLite Micro"] = milliseconds(micro.invoke)
    peers = {"reference": litert(file), "default": Interpreter(model_content=file)}
    for kernels, peer in peers.items():
        peer.allocate_tensors()
        peer.set_tensor(peer.get_input_details()[0]["index"], x)
        times[f"LiteRT's {kernels} kernels"] = milliseconds(peer.invoke)
    print(path.stem, times)
