"""photographs.py SIZE PEAK OUT.npz writes scikit-image's colour photographs, from 0 to PEAK."""

import sys

import numpy as np
from skimage import data, transform

size, peak = int(sys.argv[1]), float(sys.argv[2])
photographs = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
stack = np.stack([transform.resize(p, (size, size)) for p in photographs])
np.savez(sys.argv[3], x=(peak * stack.transpose(0, 3, 1, 2)).astype(np.float32))
