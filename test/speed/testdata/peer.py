"""Time onnxruntime, in turns with the program that starts this one.

usage: peer.py MODEL.onnx INPUT.npz OUTPUT.npz THREADS

It saves the outputs. Then, for each count on a line of its input, it runs the
model that many times and prints the least seconds.
"""

import sys
import time

import numpy as np
import onnxruntime as ort


def main() -> None:
    model, inputs, outputs, threads = sys.argv[1:]
    options = ort.SessionOptions()
    options.intra_op_num_threads = int(threads)
    # Its threads spin while it runs, but must not in the other side's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(model, options)
    feed = dict(np.load(inputs))
    names = [output.name for output in session.get_outputs()]
    np.savez(outputs, **dict(zip(names, session.run(None, feed), strict=True)))
    clock = time.thread_time if threads == "1" else time.perf_counter
    for line in sys.stdin:
        seconds = []
        for _ in range(int(line)):
            start = clock()
            session.run(None, feed)
            seconds.append(clock() - start)
        print(min(seconds), flush=True)


if __name__ == "__main__":
    main()
