"""Writes TFLite files, and runs them on TFLite Micro and on LiteRT's reference kernels."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime

TAIL_START = 4096  # of weights that lie after the FlatBuffer


@dataclass
class Tensor:
    index: int
    shape: tuple
    scale: object


class Model:
    """Its kind is its activations' type, or hybrid for floats with int8 weights."""

    def __init__(self, kind, seed):
        self.kind, self.rng = kind, np.random.default_rng(seed)
        self.dtype = np.dtype("float32" if kind == "hybrid" else kind)
        self.quantized = self.dtype.kind != "f"
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.buffers, self.codes, self.tail = [schema.BufferT()], [], b""

    def tensor(self, shape, dtype, scale=None, zero=0, axis=0, data=None, **more):
        index = len(self.graph.tensors)
        t = schema.TensorT(shape=list(shape), name=f"t{index}", **more)
        t.type = getattr(schema.TensorType, str(dtype).upper())
        if scale is not None:
            scale = np.atleast_1d(np.float32(scale))
            t.quantization = schema.QuantizationParametersT(
                scale=scale, zeroPoint=[zero] * len(scale), quantizedDimension=axis
            )
        if data is not None:
            t.buffer = len(self.buffers)
            self.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        self.graph.tensors.append(t)
        return Tensor(index, tuple(shape), scale)

    def const(self, values, dtype="int32", **more):
        values = np.asarray(values, dtype)
        return self.tensor(values.shape, dtype, data=values.tobytes(), **more)

    def format(self, bound, dtype=None):
        """Draws a scale and a zero point for numbers of about the given size."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return {"dtype": dtype}
        scale = bound * self.rng.uniform(0.8, 1.2) / 2 ** (8 * dtype.itemsize - 1)
        zero = {"int8": 0, "uint8": 128}.get(dtype.name)
        zero = 0 if zero is None else zero + int(self.rng.integers(-40, 40))
        return {"dtype": dtype, "scale": scale, "zero": zero}

    def input(self, *shape, form=None):
        t = self.tensor(shape, **form or self.format(4))
        self.graph.inputs.append(t.index)
        return t

    def weights(self, *shape, axis=None, bound=0.3):
        """With an axis, each place on it has a scale of its own."""
        if self.kind == "float32":
            return self.const(self.rng.uniform(-bound, bound, shape), "float32")
        if self.kind == "uint8":
            values = self.rng.integers(256, size=shape)
            return self.const(values, **self.format(bound))
        count = 1 if axis is None else shape[axis]
        scale = self.rng.uniform(0.5, 1, count) * bound / 127
        values = self.rng.integers(-127, 128, shape)
        return self.const(values, "int8", scale=scale, axis=axis or 0)

    def bias(self, count, x, w, dtype=None):
        values = self.rng.normal(0, 0.5, count)
        if not self.quantized:
            return self.const(values, "float32")
        scale = x.scale * w.scale
        dtype = dtype or ("int64" if self.kind == "int16" else "int32")
        return self.const(values / scale, dtype, scale=scale)

    def op(self, name, inputs, shape, form=None, options=None, custom=None):
        """Adds an operator. shape is that of its result, or a list with one for each."""
        code = getattr(schema.BuiltinOperator, "CUSTOM" if custom else name)
        self.codes.append(
            schema.OperatorCodeT(min(code, 127), name if custom else None, 1, code)
        )
        shapes = shape if isinstance(shape, list) else [shape]
        results = [self.tensor(s, **form or self.format(4)) for s in shapes]
        op = schema.OperatorT(len(self.codes) - 1, builtinOptions=options)
        op.inputs = [t.index if t else -1 for t in inputs]
        op.outputs = [t.index for t in results]
        if options:
            kind = type(options).__name__.removesuffix("T")
            op.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        op.customOptions = custom and np.frombuffer(custom, np.uint8)
        self.graph.operators.append(op)
        self.graph.outputs = op.outputs
        return results[0]

    def file(self):
        model = schema.ModelT(3, self.codes, [self.graph], buffers=self.buffers)
        return packed(model).ljust(TAIL_START if self.tail else 0, b"\0") + self.tail


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def with_logits(file):
    """Also makes outputs of what softmax and argmax take, since those hide errors."""
    model = schema.ModelT.InitFromPackedBuf(file)
    graph, model.metadata = model.subgraphs[0], None
    hiding = (schema.BuiltinOperator.SOFTMAX, schema.BuiltinOperator.ARG_MAX)
    for op in graph.operators:
        if model.operatorCodes[op.opcodeIndex].deprecatedBuiltinCode in hiding:
            graph.outputs = [*graph.outputs, op.inputs[0]]
    return packed(model)


def litert(file):
    kernels = OpResolverType.BUILTIN_REF
    return Interpreter(model_content=file, experimental_op_resolver_type=kernels)


def ports(file):
    """Returns the name, shape and type of each input, and the name of each output."""
    graph = schema.ModelT.InitFromPackedBuf(file).subgraphs[0]
    types = {code: name.lower() for name, code in vars(schema.TensorType).items()}
    tensors = graph.tensors
    names = [
        t.name.decode() if t.name else f"tensor_{i}" for i, t in enumerate(tensors)
    ]
    inputs = [
        (names[i], tensors[i].shape, np.dtype(types[tensors[i].type]))
        for i in graph.inputs
    ]
    return inputs, [names[i] for i in graph.outputs]


def run_litert(file, inputs):
    interpreter = litert(file)
    interpreter.allocate_tensors()
    for port, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], x)
    interpreter.invoke()
    return [
        interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()
    ]


def run_micro(file, inputs):
    interpreter = runtime.Interpreter.from_bytes(file, arena_size=1 << 25)
    for i, x in enumerate(inputs):
        interpreter.set_input(x, i)
    interpreter.invoke()
    return [interpreter.get_output(i).copy() for i in range(len(ports(file)[1]))]
