"""faults.py FOLDER writes models with one fault each, and beside each the words that its error must have."""

import sys
from pathlib import Path

from cases import network
from model import Model
from model import schema as s

# Each is a statement about the network m, whose tensors are t and whose operators are o.
FAULTS = {
    "m.codes[2].builtinCode = 119; m.codes[3].builtinCode = 999": "not supported: WHILE, number 999",
    "m.codes[0] = s.OperatorCodeT(32, 'ethos-u')": "compiled for an Ethos-U",
    "m.codes[0] = s.OperatorCodeT(32, 'Flex\\x1b')": "not supported: Flex\\x1b",
    "o[1].opcodeIndex = 70": "refers to operator code 70, but has only 7",
    "o[0].inputs[1] = 500": "refers to tensor 500",
    "o[0].inputs[1] = -1": '"t3" (CONV_2D): its input 2 is missing',
    "o.reverse()": "is read before any operator makes it",
    "o.append(o[0])": '"t3" is made twice',
    "o[0].builtinOptions.strideW = 0": "its strides are [1 0]",
    "o[0].builtinOptions.strideW = 2": "the shape [1x6x3x4], but the file says [1x6x6x4]",
    "o[0].builtinOptions.fusedActivationFunction = 5": "fused activation, number 5",
    "t[0].type = s.TensorType.STRING": '"t0" has the type STRING',
    "t[0].shapeSignature = [-1, -1, -1, 2]": "--shape t0=1x224x224x2",
    "t[0].quantization.scale = [float('nan')]": '"t0", of i8, has the scale NaN',
    "t[0].quantization.zeroPoint = [128]": "the zero point 128",
    "t[0].quantization = None": 'one scale for the tensor "t0"',
    "t[1].shape = [4, 3, 3, 2**30]": 'damaged: in the tensor "t1"',
    "t[1].buffer = 99": "refers to buffer 99",
    "t[1].quantization.quantizedDimension = 3": "4 scales along axis 3",
    "t[1].sparsity = s.SparsityParametersT()": '"t1" is stored sparse',
    "m.buffers[1] = s.BufferT(offset=2**40, size=72)": "buffer 1 has 72 bytes from byte 1099511627776 on",
    "m.graph.outputs = []": "no outputs",
}

for i, (fault, words) in enumerate(FAULTS.items()):
    m = Model("int8", 0)
    network(m)
    exec(fault, {"m": m, "t": m.graph.tensors, "o": m.graph.operators, "s": s})  # noqa: S102
    Path(sys.argv[1], f"{i}.tflite").write_bytes(m.file())
    Path(sys.argv[1], f"{i}.tflite.error").write_text(words)
