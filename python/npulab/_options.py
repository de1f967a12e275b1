# Code generated from npusim's flags by go generate. DO NOT EDIT.
# fmt: off
from typing import Annotated, TypedDict

from ._types import Arrays, Pairs, Value, Values


class LoadOptions(TypedDict, total=False):
    dtype: Annotated[Value, "the float TYPE of weights and activations: f32, f16 or bf16 (default: the model's own)"]
    kernel: Annotated[Pairs, "supply a custom operator from C or Go source, as NAME=FILE.c"]
    shape: Annotated[Pairs, "set an input's open sizes, as NAME=1x3x224x224"]
    value: Annotated[Pairs, "fix an input to a constant, as NAME=NUMBER"]
    outputs: Annotated[Values, "cut the model at a LIST of tensors, which become its outputs"]
class RecipeOptions(TypedDict, total=False):
    method: Annotated[Values, "in place of the default recipe, round, or a LIST of clip, smoothquant[=0.5], awq, gptq, qronos, bias, hadamard, fold, zero-points, equalize and products"]
    calib: Annotated[Arrays, "calibrate on the samples in X.npz, or a language model on a .txt file"]
    calib_tokens: Annotated[int, "use the first N tokens of that text"]
    group: Annotated[Value, "a weight scale for each N weights, or each channel or tensor (by default the recipe chooses)"]
    even_groups: Annotated[bool, "give each layer the nearest group size that divides its inputs"]
    activations: Annotated[Value, "their SCALES: dynamic, minmax, percentile[=99.99] or mse (by default the recipe chooses)"]
    integer_activations: Annotated[bool, "keep all activations between layers as integers with fixed scales"]
    integer_io: Annotated[bool, "make the inputs and outputs integers too, as TFLite's converter does; their scales are reported"]
    embedding_bits: Annotated[Value, "the BITS of embedding tables and a tied head: 8, 4 or float (default 8, but float in fp8 and MX)"]
    layer_bits: Annotated[Pairs, "set some layers' width, as '*.down_proj=8'"]
    sparsity: Annotated[Value, "keep N:M of each layer's weights, such as 2:4"]
    min_sqnr: Annotated[Value, "widen layers until the outputs' SQNR on --calib is DB or more"]
class PassOptions(TypedDict, total=False):
    without: Annotated[Values, "switch the compiler's PASSES off; put commas between them"]
    verify_each: Annotated[bool, "verify the IR after each pass"]
    pin: Annotated[Values, "fix an operator's mapping, as OPERATOR:m=128,n=64,order=nmk,dataflow=os"]
    keep_f32: Annotated[Values, "use float32 for the operators that match PATTERN, in which * is any text"]
class QuantizeOptions(LoadOptions, RecipeOptions, total=False):
    sensitivity: Annotated[bool, "give the error that each layer causes alone, on --calib"]
class AccuracyOptions(TypedDict, total=False):
    class_axis: Annotated[Value, "the AXIS of the first output that holds classes, or none (default: told from the labels and the output)"]
class CompileOptions(LoadOptions, RecipeOptions, PassOptions, total=False):
    quant: Annotated[Value, "quantize with SCHEME: none (the default), w8a8, w4a8, w4a16, w8a16, fp8, mxfp8 or mxfp4"]
    backend: Annotated[Value, "the BACKEND that runs it: npu_sim, or cpu_ref, which needs no board"]
class RunOptions(TypedDict, total=False):
    backend: Annotated[Value, "the BACKEND: npu_sim or cpu_ref (default: the one compiled for)"]
    allow_overflow: Annotated[bool, "give the results even if an accumulator, a 16-bit float or a calibrated scale could not hold the values"]
class ProfileOptions(LoadOptions, RecipeOptions, PassOptions, total=False):
    quant: Annotated[Value, "quantize with SCHEME: none (the default), w8a8, w4a8, w4a16, w8a16, fp8, mxfp8 or mxfp4"]
    systolic: Annotated[Values, "resize the board's largest array to N by N"]
    set: Annotated[Pairs, "change a field of the board, as PATH=VALUE"]
    why: Annotated[bool, "add the critical path, each unit's stalls by cause, and the cycles of each line"]
    explain: Annotated[Value, "instead, print the OPERATOR's mapping, the runners-up, and its accesses at each memory"]
    savings: Annotated[bool, "instead, print the cycles that each of the compiler's passes saves"]
    least_memory: Annotated[Value, "instead, print the smallest size of MEMORY that works, and the latency at larger ones"]
class SweepOptions(RecipeOptions, total=False):
    systolic: Annotated[Values, "a LIST of sides for each board's largest array (default: as it is)"]
    set: Annotated[Pairs, "try values of a device's field, as PATH=V1,V2"]
    quant: Annotated[Values, "a LIST of none (the default), w8a8, w4a8, w4a16, w8a16, fp8, mxfp8 and mxfp4"]
    data: Annotated[Arrays, "add each scheme's accuracy on the samples in X.npz, against its array \"labels\" or the float model"]
    class_axis: Annotated[Value, "the AXIS of the first output that holds classes, or none (default: told from the labels and the output)"]
    rank_by: Annotated[Values, "find the front of a LIST of latency, area, energy, power, cycles, dram, accuracy, lut, ff, dsp, bram, uram, axi_read, axi_write (default: latency,area,energy)"]
    shard: Annotated[Value, "time only part I/N of the points, for 'npusim sweep merge' to join"]
    out: Annotated[Value, "write to the folder DIR"]
    shape: Annotated[Pairs, "set an input's open sizes, as NAME=1x3x224x224"]
    value: Annotated[Pairs, "fix an input to a constant, as NAME=NUMBER"]
    outputs: Annotated[Values, "cut the model at a LIST of tensors, which become its outputs"]
    dtype: Annotated[Value, "the float TYPE of weights and activations: f32, f16 or bf16 (default: the model's own)"]
class LlmOptions(RecipeOptions, total=False):
    set: Annotated[Pairs, "change a field of the board, as PATH=VALUE"]
    prompt_tokens: Annotated[int, "time a prompt of N tokens (default 128)"]
    new_tokens: Annotated[int, "time or write N tokens after it (default 32)"]
    prompt: Annotated[Value, "continue this TEXT, and print the tokens as they come"]
    save_step: Annotated[Value, "instead, write the decode step after the prompt to NAME.npu, and its token and KV cache to NAME.npz"]
    perplexity: Annotated[Value, "score the TEXTFILE, in windows with no overlap"]
    text_window: Annotated[int, "the TOKENS in each of those (default 1024, or the model's context)"]
    text_windows: Annotated[int, "score only the first N of them"]
    backend: Annotated[Value, "the BACKEND for values: npu_sim, or cpu_ref, which needs no board"]
    kv_cache: Annotated[Value, "the TYPE of keys and values: f32, f16, bf16, i8 or i4 (default: the model's 16-bit float, or the board's)"]
    batch: Annotated[int, "work on N sequences at once"]
    window: Annotated[int, "let a token see only the last N, so that the cache stops growing"]
    sinks: Annotated[int, "and also the first N tokens"]
    prefill_chunk: Annotated[int, "take the prompt N tokens at a time"]
    contexts: Annotated[Values, "also give tokens/s at a LIST of context lengths"]
    allow_overflow: Annotated[bool, "give the results even if an accumulator, a 16-bit float or a calibrated scale could not hold the values"]
    keep_f32: Annotated[Values, "use float32 for the operators that match PATTERN, in which * is any text"]
    dtype: Annotated[Value, "the float TYPE of weights and activations: f32, f16 or bf16 (default: the model's own)"]
    quant: Annotated[Value, "quantize with SCHEME: none (the default), w8a8, w4a8, w4a16, w8a16, fp8, mxfp8 or mxfp4"]
