"""Saves language models in a folder, each with what transformers makes of it.

usage: language_peer.py FOLDER [HUB_NAME[:GGUF_TYPE]]...

Small random models of every family come first, then the published ones.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers as tf
from huggingface_hub import snapshot_download
from transformers.modeling_gguf_pytorch_utils import load_gguf_checkpoint

OUT = Path(sys.argv[1])
PROMPT = [5, 17, 3, 90, 41, 8, 63, 22, 7, 70, 34]
TEXT = "In 1969, the café's owner said:\n  the capital of France is"
SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
SHORT = {"original_max_position_embeddings": 16, "factor": 4.0}
LOCAL = {"sliding_window": 4, "head_dim": 32, "query_pre_attn_scalar": 32}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}


def rope(kind, **fields):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **fields}}


LLAMA3 = rope("llama3", low_freq_factor=0.5, high_freq_factor=4.0, **SHORT)
GEMMA3 = LOCAL | {
    "num_hidden_layers": 6,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e3},
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    },
}
PHI4_MINI = rope(
    "longrope",
    partial_rotary_factor=0.75,
    short_factor=[1 + i / 4 for i in range(6)],
    long_factor=[2.0 + i for i in range(6)],
) | {"original_max_position_embeddings": 20, "tie_word_embeddings": True}
MINISTRAL3 = {"head_dim": 16} | rope(
    "yarn",
    factor=16.0,
    original_max_position_embeddings=4,
    mscale=1.0,
    mscale_all_dim=1.0,
    llama_4_scaling_beta=0.5,
)
LLAMA4 = {
    "num_hidden_layers": 3,
    "head_dim": 16,
    "intermediate_size": 32,
    "intermediate_size_mlp": 80,
    "num_local_experts": 4,
    "interleave_moe_layer_step": 2,
    "attention_chunk_size": 4,
    "no_rope_layer_interval": 2,
    "floor_scale": 3,
    "attn_scale": 0.5,
}
QWEN_MOE = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 24,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 12,
    "qk_rope_head_dim": 8,
    "v_head_dim": 10,
}
MODELS = {
    "gpt2": ("gpt2", {}),
    "gpt2-scales": (
        "gpt2",
        {
            "scale_attn_weights": False,
            "scale_attn_by_inverse_layer_idx": True,
            "n_inner": 40,
            "activation_function": "relu",
            "tie_word_embeddings": False,
        },
    ),
    "llama": ("llama", {}),
    "llama-biases": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "head_dim": 8},
    ),
    "llama-bf16-sharded": (
        "llama",
        {"tie_word_embeddings": True, "hidden_act": "gelu"},
    ),
    "llama-linear": ("llama", rope("linear", factor=3.0)),
    "llama-dynamic": (
        "llama",
        rope("dynamic", factor=2.0) | {"max_position_embeddings": 8},
    ),
    "llama-llama3": ("llama", LLAMA3),
    "llama-yarn": ("llama", rope("yarn", **SHORT)),
    "llama-yarn-tuned": (
        "llama",
        rope(
            "yarn",
            beta_fast=2.0,
            beta_slow=0.1,
            mscale=2.0,
            mscale_all_dim=0.5,
            truncate=False,
            **SHORT,
        ),
    ),
    "llama-longrope": (
        "llama",
        rope(
            "longrope",
            short_factor=[1 + i / 8 for i in range(8)],
            long_factor=[2.0 + i for i in range(8)],
            **SHORT,
        ),
    ),
    "mistral": ("mistral", {"sliding_window": 4}),
    "mistral-layers": (
        "mistral",
        {
            "sliding_window": 4,
            "head_dim": 16,
            "layer_types": ["full_attention", "sliding_attention"],
        },
    ),
    "ministral3": ("ministral3", MINISTRAL3),
    "phi3": ("phi3", {"sliding_window": 5}),
    "phi4-mini": ("phi3", PHI4_MINI),
    "smollm3": (
        "smollm3",
        {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 4},
    ),
    "granite": (
        "granite",
        {
            "embedding_multiplier": 12.0,
            "attention_multiplier": 0.1,
            "residual_multiplier": 0.22,
            "logits_scaling": 3.0,
        },
    ),
    "olmo2": ("olmo2", {}),
    "neox": ("gpt_neox", {}),
    "neox-sequential": (
        "gpt_neox",
        {"use_parallel_residual": False, "attention_bias": False, "rotary_pct": 0.5},
    ),
    "opt": ("opt", {"ffn_dim": 80}),
    "opt-post-norm": (
        "opt",
        {"ffn_dim": 80, "do_layer_norm_before": False, "word_embed_proj_dim": 24},
    ),
    "gpt-oss": (
        "gpt_oss",
        {"head_dim": 8, "sliding_window": 4, "num_local_experts": 6},
    ),
    "llama4": ("llama4_text", LLAMA4),
    "llama4-two-experts": (
        "llama4_text",
        LLAMA4 | {"num_experts_per_tok": 2, "moe_layers": [0, 2]},
    ),
    "mixtral-apart": ("mixtral", {"num_local_experts": 4}),
    "mixtral-stacked": ("mixtral", {"num_local_experts": 4}),
    "qwen2-moe": ("qwen2_moe", QWEN_MOE | {"shared_expert_intermediate_size": 40}),
    "qwen3-moe-stacked": (
        "qwen3_moe",
        QWEN_MOE | {"norm_topk_prob": True, "mlp_only_layers": [0]},
    ),
    "deepseek-groups-stacked": (
        "deepseek_v3",
        LATENT
        | {"first_k_dense_replace": 1, "n_routed_experts": 16, "n_group": 4}
        | {"topk_group": 2, "num_experts_per_tok": 5, "moe_intermediate_size": 16}
        | {"n_shared_experts": 2, "norm_topk_prob": False},
    ),
    "deepseek": (
        "deepseek_v3",
        LATENT
        | rope("yarn", mscale=1.0, mscale_all_dim=2.0, **SHORT)
        | {"first_k_dense_replace": 1, "n_routed_experts": 8, "n_group": 2}
        | {"topk_group": 1, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    ),
    "deepseek-dense": (
        "deepseek_v3",
        LATENT
        | {"q_lora_rank": None, "rope_interleave": False, "attention_bias": True},
    ),
    "qwen2": ("qwen2", {}),
    "qwen2-window": ("qwen2", QWEN_WINDOW),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "gemma": ("gemma", {"head_dim": 32, "num_key_value_heads": 1}),
    "gemma2": ("gemma2", LOCAL),
    "gemma2-caps": (
        "gemma2",
        LOCAL
        | {
            "query_pre_attn_scalar": 9,
            "attn_logit_softcapping": 2.0,
            "final_logit_softcapping": 3.0,
        },
    ),
    "gemma3": ("gemma3_text", GEMMA3),
    "gemma3n": (
        "gemma3n_text",
        {
            "num_hidden_layers": 4,
            "head_dim": 8,
            "sliding_window": 4,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
            "num_kv_shared_layers": 2,
            "intermediate_size": [96, 64, 96, 32],
            "activation_sparsity_pattern": [0.95, 0.6, 0.0, 0.0],
            "vocab_size_per_layer_input": 80,
            "hidden_size_per_layer_input": 8,
            "laurel_rank": 4,
        },
    ),
}
WRAPPED = {
    "gemma3-wrapped": ("gemma3", "gemma3"),
    "mistral3-wrapped": ("mistral3", "ministral3"),
    "llama4-wrapped": ("llama4", "llama4"),
}
GGUF_TYPES = {
    "gpt2": "F16",
    "llama": "Q4_0",
    "qwen2": "Q5_0",
    "qwen3": "Q8_0",
    "gemma2": "BF16",
    "gemma3": "F32",
}
# These are written in F32, so the folder's own answers hold for the file.
GGUF_EXACT = ["llama-llama3", "llama-yarn", "llama-biases", "gemma"]
COUNTED = {
    "zoo:llama2-7b": ("llama", {}),
    "zoo:gemma3n-e4b": ("gemma3n_text", {}),
    "mixtral": ("mixtral", {}),
    "qwen2_moe": ("qwen2_moe", {"decoder_sparse_step": 2}),
    "qwen3_moe": ("qwen3_moe", {"mlp_only_layers": [0, 5]}),
}


def answers(model, ids, new):
    x = torch.tensor([ids])
    settings = {"max_new_tokens": new, "do_sample": False, "pad_token_id": 0}
    logits = model(x).logits[0].numpy()
    made = model.generate(x, attention_mask=torch.ones_like(x), **settings)
    return {"ids": np.array(ids), "logits": logits, "made": made[0, len(ids) :].numpy()}


def load(path, dtype=torch.float32):
    sees = Path(path).name in WRAPPED
    auto = tf.AutoModelForImageTextToText if sees else tf.AutoModelForCausalLM
    return auto.from_pretrained(path, dtype=dtype, attn_implementation="eager")


def in_halves(path, ids):
    """The logits in each 16-bit float."""
    x, types = torch.tensor([ids]), {"f16": torch.float16, "bf16": torch.bfloat16}
    return {k: load(path, t)(x).logits[0].float().numpy() for k, t in types.items()}


def own_type(path):
    names = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
    return names[load(path, "auto").dtype]


def randomize(model):
    """Fresh models have gains of 1 and biases of 0, which would hide faults."""
    for name, p in model.named_parameters():
        if p.ndim == 1:
            p.add_(torch.randn_like(p) * 0.3)
        else:
            p.normal_(0, 0.05 if "embed_tokens." in name else 0.2)
    for name, bias in model.named_buffers():
        if name.endswith("e_score_correction_bias"):
            bias.normal_(0, 0.3)
    return model


def write_metadata(w, c, architecture):
    w.add_context_length(c.max_position_embeddings)
    w.add_embedding_length(c.hidden_size)
    w.add_block_count(c.num_hidden_layers)
    w.add_head_count(c.num_attention_heads)
    w.add_vocab_size(c.vocab_size)
    w.add_eos_token_id(c.eos_token_id)
    if architecture == "gpt2":
        w.add_feed_forward_length(4 * c.hidden_size)
        w.add_layer_norm_eps(c.layer_norm_epsilon)
        return
    w.add_feed_forward_length(c.intermediate_size)
    w.add_head_count_kv(c.num_key_value_heads)
    w.add_layer_norm_rms_eps(c.rms_norm_eps)
    if size := getattr(c, "head_dim", None):
        w.add_key_length(size)
        w.add_value_length(size)
        w.add_rope_dimension_count(size)
    if getattr(c, "sliding_window", None):
        w.add_sliding_window(c.sliding_window)
    if architecture == "gemma2":
        w.add_attn_logit_softcapping(c.attn_logit_softcapping)
        w.add_final_logit_softcapping(c.final_logit_softcapping)
    r = c.rope_parameters.get("full_attention", c.rope_parameters)
    w.add_rope_freq_base(r["rope_theta"])
    if r["rope_type"] in ("linear", "yarn"):
        w.add_rope_scaling_type(gguf.RopeScalingType(r["rope_type"]))
        w.add_rope_scaling_factor(r["factor"])
    if r["rope_type"] == "yarn":
        w.add_rope_scaling_orig_ctx_len(r["original_max_position_embeddings"])


def write_gguf(model, path, kind, tokenizer=None):
    """Lays the weights out as llama.cpp's converter does."""
    c, kind = model.config, gguf.GGMLQuantizationType[kind]
    architecture = c.model_type.removesuffix("_text")
    w = gguf.GGUFWriter(path, architecture)
    write_metadata(w, c, architecture)
    if tokenizer:
        write_vocabulary(w, tokenizer, architecture)
    number = {name: n for n, name in gguf.MODEL_ARCH_NAMES.items()}[architecture]
    names = gguf.get_tensor_name_map(number, c.num_hidden_layers)
    for name, p in model.named_parameters():
        x = p.numpy()
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            x = x.reshape(-1, 2, c.head_dim // 2, *x.shape[1:]).swapaxes(1, 2)
            x = x.reshape(p.shape)
        if architecture == "gpt2" and ".c_" in name:
            x = x.T
        if architecture.startswith("gemma") and name.endswith("norm.weight"):
            x = x + 1
        stored = kind if x.ndim == 2 else gguf.GGMLQuantizationType.F32
        packed = gguf.quantize(np.ascontiguousarray(x), stored)
        name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        w.add_tensor(name, packed, raw_dtype=stored)
    if getattr(c, "rope_parameters", {}).get("rope_type") == "llama3":
        plain = c.rope_parameters["rope_theta"] ** -np.arange(0, 1, 2 / c.head_dim)
        divisors = plain / model.model.rotary_emb.inv_freq.numpy()
        w.add_tensor("rope_freqs.weight", divisors.astype(np.float32))
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()


def write_vocabulary(w, tokenizer, architecture):
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    w.add_tokenizer_model("gpt2")
    w.add_tokenizer_pre("gpt-2" if architecture == "gpt2" else "smollm")
    w.add_token_list(tokens)
    w.add_token_types([3 if t in tokenizer.all_special_tokens else 1 for t in tokens])
    w.add_token_merges([" ".join(pair) for pair in merges])


def case(name, path, expected, **others):
    np.savez(OUT / f"{name}.npz", **expected)
    return {"Name": name, "Path": str(path), **others}


def gguf_case(name, model, kind, ids, new, tokenizer=None):
    """Replaces the model's weights by transformers' own reading of the file's."""
    path = OUT / f"{name}-{kind}.gguf"
    write_gguf(model, path, kind, tokenizer)
    read = load_gguf_checkpoint(path, return_tensors=True, model_to_load=model)
    for weight, p in model.named_parameters():
        p.copy_(read["tensors"][weight])
    expected = answers(model, ids, new)
    texts = (
        {"Text": TEXT, "Made": tokenizer.decode(expected["made"])} if tokenizer else {}
    )
    return case(path.name, path, expected, **texts)


def wrapped(family, text):
    """The text path of a model that also sees."""
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 2}
    text = SIZES | MODELS[text][1] | {"model_type": MODELS[text][0]}
    config = tf.AutoConfig.for_model(
        family, text_config=text, vision_config=vision, mm_tokens_per_image=4
    )
    return tf.AutoModelForImageTextToText.from_config(config)


def small_cases():
    for name in [*MODELS, *WRAPPED]:
        torch.manual_seed(1)
        if name in MODELS:
            family, fields = MODELS[name]
            config = tf.AutoConfig.for_model(family, **SIZES | fields)
            model = tf.AutoModelForCausalLM.from_config(config)
        else:
            model = wrapped(*WRAPPED[name])
        randomize(model)
        if name.endswith("bf16-sharded"):
            model.bfloat16().save_pretrained(OUT / name, max_shard_size="40KB")
        else:
            stacked = name.endswith("-stacked")
            model.save_pretrained(OUT / name, save_original_format=not stacked)
        model = load(OUT / name)
        expected = answers(model, PROMPT, 8)
        halves = in_halves(OUT / name, PROMPT)
        yield case(name, OUT / name, expected | halves, DType=own_type(OUT / name))
        if name in GGUF_TYPES:
            yield gguf_case(name, model, GGUF_TYPES[name], PROMPT, 8)
        if name in GGUF_EXACT:
            write_gguf(model, OUT / f"{name}.gguf", "F32")
            yield case(f"{name}.gguf", OUT / f"{name}.gguf", expected)


def count_parameters(config):
    with torch.device("meta"):
        return tf.AutoModelForCausalLM.from_config(config).num_parameters()


def check_published_counts():
    listed = Path(__file__).with_name("published_configs.json")
    for name, model in json.loads(listed.read_text()).items():
        fields = model["config"].get("text_config", model["config"])
        count = count_parameters(tf.AutoConfig.for_model(**fields))
        assert count == model["parameters"], f"{name} has {count} parameters"


def counted_cases():
    for name, (family, fields) in COUNTED.items():
        config = tf.AutoConfig.for_model(family, **fields)
        count, path = count_parameters(config), name
        if not name.startswith("zoo:"):
            config.save_pretrained(OUT / name)
            path = str(OUT / name / "config.json")
        yield {"Name": name, "Path": path, "Parameters": count}


def published_cases(names):
    for full in names:
        full, _, kind = full.partition(":")
        path = snapshot_download(full, allow_patterns=["*.json", "model.safetensors"])
        tokenizer, model = tf.AutoTokenizer.from_pretrained(path), load(path)
        name, ids = full.split("/")[1], tokenizer(TEXT).input_ids
        if kind:
            yield gguf_case(name, model, kind, ids, 8, tokenizer)
            continue
        expected = answers(model, ids, 8)
        texts = {"Text": TEXT, "Made": tokenizer.decode(expected["made"])}
        expected |= in_halves(path, ids)
        yield case(name, path, expected, DType=own_type(path), **texts)


torch.set_grad_enabled(False)
torch.set_num_threads(1)
tf.logging.set_verbosity_error()
tf.logging.disable_progress_bar()
check_published_counts()
cases = [*small_cases(), *counted_cases(), *published_cases(sys.argv[2:])]
(OUT / "cases.json").write_text(json.dumps(cases))
