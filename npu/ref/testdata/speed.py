"""Time onnxruntime: speed.py MODEL.onnx INPUT.npz THREADS RUNS prints the best milliseconds."""

import sys
import time

import numpy as np
import onnxruntime as ort


def main() -> None:
    options = ort.SessionOptions()
    options.intra_op_num_threads = int(sys.argv[3])
    session = ort.InferenceSession(sys.argv[1], options)
    feed = dict(np.load(sys.argv[2]))
    seconds = []
    for _ in range(1 + int(sys.argv[4])):
        start = time.perf_counter()
        session.run(None, feed)
        seconds.append(time.perf_counter() - start)
    print(1e3 * min(seconds))


if __name__ == "__main__":
    main()
