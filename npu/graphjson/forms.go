package graphjson

// Whatever reads a graph can then read the tile kernels in it.
import _ "npulab/npu/internal/traced"
