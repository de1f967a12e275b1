"""Saves small quantized checkpoints, each with transformers' logits for its real weights.

usage: checkpoints.py FOLDER [libraries]

With "libraries", AutoGPTQ, AutoAWQ and compressed-tensors pack the integers. The
first two no longer import beside transformers, so empty their __init__.py files.
"""

import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers as tf
from safetensors.torch import load_file, save_file
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

OUT, LIBRARIES = Path(sys.argv[1]), len(sys.argv) > 2
IDS = torch.tensor([[5, 17, 3, 90, 41, 8, 63]])
SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
torch.set_grad_enabled(False)
torch.set_num_threads(1)
torch.manual_seed(1)
tf.logging.disable_progress_bar()
cases = []


def random_model(family, **fields):
    config = tf.AutoConfig.for_model(family, **SIZES | fields)
    model = tf.AutoModelForCausalLM.from_config(config).eval()
    for p in model.parameters():
        p.normal_(p.ndim == 1, 0.3 if p.ndim == 1 else 0.1)
    return model


def record(name, path, model, form, scheme, **probe):
    """The probe is the down projection, as [..., inputs, outputs]."""
    arrays = {k: np.asarray(v, "f") for k, v in probe.items()}
    np.savez(OUT / f"{name}.npz", logits=model(IDS).logits[0].numpy(), **arrays)
    cases.append({"Name": name, "Path": str(path), "Format": form, "Scheme": scheme})


def words(numbers, bits, order=None):
    """Packs along the last axis, the lowest bits first."""
    runs = numbers.long().unflatten(-1, (-1, 32 // bits))
    runs = runs[..., order] if order else runs
    return (runs << bits * torch.arange(32 // bits)).sum(-1).int().contiguous()


def integers(n, k, bits, group, symmetric=True, shuffled=False, reads=b""):
    """Unsigned values [n, k], zero points and scales [n, groups], and each input's group."""
    middle, groups = 1 << bits - 1, torch.arange(k) // group
    if shuffled:  # As in a real checkpoint, layers that share an input share its order.
        groups = groups[np.random.default_rng(zlib.crc32(reads)).permutation(k)]
    shape = (n, int(groups.max()) + 1)
    zeros = torch.randint(middle // 2, middle + middle // 2, shape)
    zeros = torch.full(shape, middle) if symmetric else zeros
    scales = ((torch.rand(shape) + 0.5) * 0.2 / middle).half()
    values = torch.randint(0, 2 * middle, (n, k))
    reals = (values - zeros[:, groups]) * scales.float()[:, groups]
    return values, zeros, scales, groups, reals


def as_linear(reals):
    linear = torch.nn.Linear(*reals.T.shape, bias=False)
    linear.weight.copy_(reals)
    return linear


def gptq(bits, group, sym=True, desc_act=False, version="gptq"):
    def pack(n, k, reads):
        size = k if group < 0 else group
        values, zeros, scales, groups, reals = integers(
            n, k, bits, size, sym, desc_act, reads
        )
        qweight, qzeros = words(values, bits).T, words(zeros.T - 1, bits)
        if LIBRARIES:
            from auto_gptq.nn_modules.qlinear.qlinear_cuda import QuantLinear

            q = QuantLinear(bits, group, k, n, False)
            q.pack(as_linear(reals), scales.float(), zeros.float(), groups)
            qweight, qzeros = q.qweight, q.qzeros
        qzeros = qzeros if version == "gptq" else words(zeros.T, bits)
        parts = {"qweight": qweight, "qzeros": qzeros, "scales": scales.T}
        signed = (values - (1 << bits - 1))[:, groups.argsort(stable=True)]
        return parts | {"g_idx": groups.int()}, reals, signed

    config = {"bits": bits, "group_size": group, "sym": sym, "desc_act": desc_act}
    config |= {"quant_method": "gptq", "checkpoint_format": version}
    return config, pack, "GPTQ", f"w{bits}a8"


def awq(group):
    def pack(n, k, reads):
        values, zeros, scales, _, reals = integers(n, k, 4, group, symmetric=False)
        order = [0, 2, 4, 6, 1, 3, 5, 7]
        qweight, qzeros = words(values.T, 4, order), words(zeros.T, 4, order)
        if LIBRARIES:
            from awq.modules.linear.gemm import WQLinear_GEMM

            q = WQLinear_GEMM.from_linear(
                as_linear(reals), 4, group, scales=scales.T.float(), zeros=zeros.T
            )
            qweight, qzeros = q.qweight, q.qzeros
        parts = {"qweight": qweight, "qzeros": qzeros, "scales": scales.T}
        return parts, reals, values - 8

    config = {"quant_method": "awq", "bits": 4, "group_size": group, "version": "gemm"}
    return config, pack, "AWQ", "w4a8"


def compressed_config(form, **weights):
    group = {"targets": ["Linear"], "weights": weights}
    config = {"quant_method": "compressed-tensors", "format": form}
    return config | {"config_groups": {"group_0": group}, "ignore": ["lm_head"]}


def compressed(bits, group, symmetric):
    def pack(n, k, reads):
        values, zeros, scales, _, reals = integers(n, k, bits, group or k, symmetric)
        middle = 1 << bits - 1
        packed, points = words(values, bits), words(zeros.T, bits).T
        if LIBRARIES:
            from compressed_tensors.compressors import pack_to_int32

            packed = pack_to_int32((values - middle).to(torch.int8), bits)
            points = pack_to_int32((zeros - middle).to(torch.int8), bits, 0)
        parts = {"weight_packed": packed, "weight_shape": torch.tensor([n, k])}
        parts = parts if group else {"weight": (values - middle).to(torch.int8)}
        parts |= {} if symmetric else {"weight_zero_point": points}
        return parts | {"weight_scale": scales.float()}, reals, values - middle

    config = compressed_config(
        "pack-quantized" if group else "int-quantized",
        num_bits=bits,
        symmetric=symmetric,
        group_size=group,
        strategy="group" if group else "channel",
    )
    return config, pack, "compressed-tensors", f"w{bits}a8"


def fp8(config, name, block):
    def pack(n, k, reads):
        rows, columns = block[0] or n, block[1] or k
        grid = (-(-n // rows), -(-k // columns))
        whole = torch.randn(grid[0] * rows, grid[1] * columns) * 100
        whole = whole.clamp(-448, 448).to(torch.float8_e4m3fn)
        scales = (torch.rand(grid) + 0.5) / 1000
        reals = Fp8Dequantize(None)._dequantize_one(whole, scales)[:n, :k]
        parts = {"weight": whole[:n, :k], name: scales}
        if not any(block):
            parts |= {name: scales.reshape(()), "input_scale": torch.tensor(0.1)}
        return parts, reals, whole[:n, :k].float()

    form = "FP8" if "format" not in config else "compressed-tensors"
    return config, pack, form, "fp8"


def save_folder(name, model, packed, config):
    folder = OUT / name
    model.config.quantization_config = config
    model.config.dtype = torch.float32
    model.config.save_pretrained(folder)
    packed = {key: t.contiguous() for key, t in packed.items()}
    save_file(packed, folder / "model.safetensors")
    return folder


def folder_case(name, family, method, **fields):
    config, pack, form, scheme = method
    plain = OUT / "plain"
    random_model(family, **fields).save_pretrained(plain)
    reals, packed, probes = load_file(plain / "model.safetensors"), {}, []
    for key, t in sorted(reals.items()):
        module = key.removesuffix(".weight")
        if t.ndim != 2 or not (".layers." in key or ".h." in key) or ".gate." in key:
            packed[key] = t
            continue
        turn = torch.t if family == "gpt2" else lambda t: t
        reads = re.sub("[qkv]_proj|gate_proj|up_proj|w[13]", "", module)
        parts, real, values = pack(*turn(t).shape, reads.encode())
        reals[key] = turn(real).contiguous()
        packed |= {f"{module}.{part}": x for part, x in parts.items()}
        if module.endswith(("down_proj", ".w2", "mlp.c_proj")) and "shared" not in key:
            probes.append(values.T)
    save_file(reals, plain / "model.safetensors")
    model = tf.AutoModelForCausalLM.from_pretrained(plain, attn_implementation="eager")
    folder = save_folder(name, model, packed, config)
    record(name, folder, model, form, scheme, values=torch.stack(probes).squeeze(0))


def gpt_oss_case():
    model = random_model("gpt_oss", head_dim=8, num_local_experts=6)
    packed = model.state_dict()
    for key in [key for key in packed if key.endswith("_proj")]:
        experts, k, n = packed[key].shape
        blocks = torch.randint(0, 256, (experts, n, k // 32, 16), dtype=torch.uint8)
        scales = torch.randint(120, 124, blocks.shape[:-1], dtype=torch.uint8)
        packed.pop(key).copy_(convert_moe_packed_tensors(blocks, scales))
        packed |= {key + "_blocks": blocks, key + "_scales": scales}
    values = convert_moe_packed_tensors(blocks, torch.full_like(scales, 127)).float()
    folder = save_folder("gpt-oss", model, packed, {"quant_method": "mxfp4"})
    record("gpt-oss", folder, model, "MXFP4", "mxfp4", values=values)


def gguf_cases():
    """llama.cpp quantizes and splits the files, and the gguf package reads them."""
    sizes = {"hidden_size": 256, "intermediate_size": 256, "tie_word_embeddings": True}
    model, names = random_model("llama", **sizes), {}
    table = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    for name in "F32", "MXFP4":
        w = gguf.GGUFWriter(OUT / f"{name}.gguf", "llama")
        w.add_context_length(64)
        w.add_embedding_length(256)
        w.add_feed_forward_length(256)
        w.add_block_count(1)
        w.add_head_count(4)
        w.add_head_count_kv(2)
        w.add_layer_norm_rms_eps(model.config.rms_norm_eps)
        for key, p in model.named_parameters():
            stored = table.get_name(key, try_suffixes=(".weight",))
            kind = gguf.GGMLQuantizationType[name if p.ndim == 2 else "F32"]
            w.add_tensor(stored, gguf.quantize(p.numpy(), kind), raw_dtype=kind)
            names[stored] = p
        w.write_header_to_file()
        w.write_kv_data_to_file()
        w.write_tensors_to_file()
    for name in ["Q4_0", "Q4_1", "Q4_K_M", "IQ4_XS", "Q2_K", "Q8_0", "MXFP4"]:
        path, probe = OUT / f"{name}.gguf", {}
        if name != "MXFP4":
            command = ["llama-quantize", OUT / "F32.gguf", path, name, "1"]
            subprocess.run(command, check=True, capture_output=True)
        for t in gguf.GGUFReader(path).tensors:
            x = gguf.dequantize(t.data, t.tensor_type)
            if "attn_q" in t.name or "attn_k" in t.name:
                x = x.reshape(-1, 32, 2, 256).swapaxes(1, 2).reshape(x.shape)
            names[t.name].copy_(torch.tensor(x))
            if "ffn_down" in t.name:
                probe = {"reals": x.T}
            if "ffn_down" in t.name and name == "Q4_0":
                pairs = t.data.reshape(256, -1, 18)[..., 2:].astype(int)
                probe["values"] = (
                    np.dstack([pairs & 15, pairs >> 4]).reshape(256, -1).T - 8
                )
        if name == "Q4_K_M":
            command = ["llama-gguf-split", "--split-max-tensors", "4", path, OUT / name]
            subprocess.run(command, check=True, capture_output=True)
            path = OUT / f"{name}-00002-of-00003.gguf"
        scheme = {"Q8_0": "w8a8", "MXFP4": "mxfp4"}.get(name, "w4a8")
        record(name, path, model, name.removesuffix("_M"), scheme, **probe)


BLOCKS = {"quant_method": "fp8", "weight_block_size": [32, 32]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
DEEPSEEK = {"num_key_value_heads": 4, "q_lora_rank": 32, "kv_lora_rank": 32}
DEEPSEEK |= {"qk_nope_head_dim": 16, "qk_rope_head_dim": 8, "v_head_dim": 16}
DEEPSEEK |= {"first_k_dense_replace": 0, "n_routed_experts": 4, "n_group": 1}
DEEPSEEK |= {"topk_group": 1, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
FLOAT8 = compressed_config("float-quantized", type="float", strategy="channel")
folder_case("gptq", "qwen2", gptq(4, 32))
folder_case("gptq-reordered", "llama", gptq(4, 40, sym=False, desc_act=True))
folder_case("gptq-v2", "phi3", gptq(4, -1, sym=False, version="gptq_v2"))
folder_case("gptq-8", "gpt2", gptq(8, 32, sym=False))
folder_case("gptq-mixture", "mixtral", gptq(4, 32, desc_act=True), num_local_experts=4)
folder_case("awq", "llama", awq(32))
folder_case("awq-mixture", "qwen3_moe", awq(32), **EXPERTS)
folder_case("packed", "llama", compressed(4, 32, symmetric=False))
folder_case("bytes", "llama", compressed(8, None, symmetric=True))
folder_case("fp8-tensor", "llama", fp8({"quant_method": "fp8"}, "weight_scale", (0, 0)))
folder_case("fp8-channel", "llama", fp8(FLOAT8, "weight_scale", (1, 0)))
folder_case(
    "fp8-blocks", "deepseek_v3", fp8(BLOCKS, "weight_scale_inv", (32, 32)), **DEEPSEEK
)
gpt_oss_case()
gguf_cases()
(OUT / "cases.json").write_text(json.dumps(cases))
