"""Writes small GGUF files, with what llama.cpp makes of each.

usage: llama_cpp.py FOLDER LLAMA_BIN TEXT_FILE
"""

import io
import json
import re
import string
import subprocess
import sys
import unicodedata
from pathlib import Path

import gguf
import numpy as np
import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

OUT, BIN, TEXT = map(Path, sys.argv[1:])
PROMPT = "thequickbrownfox"
SPECIAL = ["<unk>", "<s>", "<eos>", "<end_of_turn>", "<|im_end|>", "<|fim_pad|>", "<x>"]
text = TEXT.read_bytes().decode()


def llama(program, *args):
    return subprocess.run(
        [BIN / program, *args], capture_output=True, check=True, input=b""
    )


def save(w, name):
    w.write_header_to_file(OUT / name)
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()
    return OUT / name


def is_misread(rule, c):
    """llama.cpp departs from these models' own rules, and package tokenizer does not."""
    if rule in ("tekken", "gpt-4o", "llama4", "minimax-m2"):
        return not c.isascii() and unicodedata.category(c) in ("Lu", "Ll", "Mn", "Mc")
    return rule in ("deepseek-v3", "hunyuan-dense") and c == "~"


def tokenized(name, w):
    path, file = save(w, name + ".gguf"), OUT / f"{name}.txt"
    own = "".join(c for c in text if not is_misread(name, c))
    file.write_bytes(own.encode())
    done = llama("llama-tokenize", "-m", path, "-f", file, "--ids", "--no-escape")
    stop = sorted(map(int, re.findall(rb"EOG token\s*= (\d+)", done.stderr)))
    ids = json.loads(done.stdout)
    return {"Path": str(path), "Text": own, "IDs": ids, "Stop": stop}


def byte_level_cases():
    """Trained with no splitting, the merges cross words, so any other split shows."""
    t = Tokenizer(models.BPE())
    t.pre_tokenizer = pre_tokenizers.ByteLevel(False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=3000,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    t.train_from_iterator(text.split("\t"), trainer)
    tokens = [t.id_to_token(i) for i in range(t.get_vocab_size())]
    merges = [" ".join(m) for m in json.loads(t.to_str())["model"]["merges"]]
    rules = """default gpt-2 phi-2 mpt olmo smollm starcoder refact llama-bpe llama3
        llama-v3 falcon3 smaug-bpe dbrx qwen2 deepseek-r1-qwen stablelm2 megrez tekken
        falcon jais gigachat exaone4 trillion granite-docling command-r codeshell exaone
        minerva-7b falcon-h1 pixtral lfm2 glm4 chatglm-bpe hunyuan gpt-4o llama4 minimax-m2
        deepseek-llm deepseek-coder deepseek-v3 hunyuan-dense bloom poro-chat gpt3-finnish
        viking"""
    for rule in ["", *rules.split()]:
        w = gguf.GGUFWriter(None, "llama")
        w.add_tokenizer_model("gpt2")
        if rule:
            w.add_tokenizer_pre(rule)
        w.add_token_list(tokens)
        w.add_token_types([3, 3, 3, 1, 4, 3, 4] + [1] * (len(tokens) - 7))
        w.add_token_merges(merges[::2] + merges[:20])
        w.add_bos_token_id(1)
        w.add_eos_token_id(2)
        yield tokenized(rule or "no-pre", w)


def add_pieces(w, pieces, scores):
    w.add_tokenizer_model("llama")
    w.add_token_list(pieces)
    w.add_token_types([2, 3, 3] + [6] * 256 + [1] * (len(pieces) - 259))
    w.add_token_scores(scores)


def sentencepiece_case(name):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text.split("\t")),
        model_writer=proto,
        model_type="bpe",
        vocab_size=600,
        byte_fallback=True,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    sp = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    ids, w = list(range(len(sp))), gguf.GGUFWriter(None, "llama")
    add_pieces(w, [*sp.id_to_piece(ids), "<|endoftext|>"], [*sp.get_score(ids), 0.0])
    w.add_name(name)
    return tokenized(name, w)


def generated(number, architecture, settings):
    """A random model, which can write only letters."""
    w, rng = gguf.GGUFWriter(None, architecture), np.random.default_rng(number)
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in range(256))]
    pieces += string.ascii_lowercase
    add_pieces(w, pieces, [0.0] * len(pieces))
    sizes = {"block_count": 4 if architecture == "smollm3" else 3}
    sizes |= {"context_length": 64, "attention.head_count": 2}
    sizes |= {"embedding_length": 64, "feed_forward_length": 64}
    sizes |= {"attention.layer_norm_rms_epsilon": 1e-5}
    for key, value in (sizes | settings).items():
        add = {int: w.add_uint32, float: w.add_float32, str: w.add_string}
        add[bool] = w.add_bool
        add[type(value)](f"{architecture}.{key}", value)

    def weight(name, *shape):
        x = rng.normal(1, 0.3, shape) if len(shape) == 1 else rng.normal(0, 0.2, shape)
        # llama.cpp gates a shared expert by silu(x) / x, so no embedding may be zero.
        if shape[0] == len(pieces) and (architecture, name) != (
            "qwen2moe",
            "token_embd",
        ):
            x[:259] = 0
            x /= 8
        w.add_tensor(name + ".weight", x.astype("f"))
        if architecture == "gptneox" and name not in ("token_embd", "output"):
            w.add_tensor(name + ".bias", rng.normal(0, 0.1, shape[0]).astype("f"))
        if architecture == "gpt-oss" and name.startswith("blk") and len(shape) > 1:
            w.add_tensor(name + ".bias", rng.normal(0, 0.3, shape[:-1]).astype("f"))

    weight("token_embd", len(pieces), 64)
    weight("output_norm", 64)
    parts = "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down"
    shapes = dict.fromkeys(parts.split(), (64, 64))
    shapes |= dict.fromkeys(["attn_norm", "ffn_norm"], (64,))
    if architecture in ("olmo2", "gptneox"):
        weight("output", len(pieces), 64)
    if architecture in ("phi3", "gptneox"):
        for part in ["attn_q", "attn_k", "attn_v", "ffn_gate"]:
            del shapes[part]
        shapes["attn_qkv"] = (192, 64)
    if architecture == "phi3":
        shapes["ffn_up"] = (128, 64)
    if "rope.scaling.attn_factor" in settings:
        weight("rope_factors_short", 12)
        weight("rope_factors_long", 12)
    if architecture == "olmo2":
        del shapes["attn_norm"], shapes["ffn_norm"]
        shapes |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (64,))
    if architecture in ("gemma2", "gemma3", "olmo2"):
        shapes |= dict.fromkeys(["post_attention_norm", "post_ffw_norm"], (64,))
    if architecture in ("qwen3", "qwen3moe", "gemma3"):
        shapes |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (32,))
    if count := settings.get("expert_count"):
        inner = settings.get("expert_feed_forward_length", 64)
        for part in ["ffn_gate", "ffn_up", "ffn_down"]:
            if architecture == "qwen2moe":
                shapes[part + "_shexp"] = (64, 64)
            del shapes[part]
        shapes |= dict.fromkeys(["ffn_gate_exps", "ffn_up_exps"], (count, inner, 64))
        shapes |= {"ffn_down_exps": (count, 64, inner), "ffn_gate_inp": (count, 64)}
        weight("output", len(pieces), 64)
    if architecture == "qwen2moe":
        shapes["ffn_gate_inp_shexp"] = (64,)
    if architecture == "gpt-oss":
        shapes |= {"post_attention_norm": shapes.pop("ffn_norm"), "attn_sinks": (2,)}
    for layer in range(sizes["block_count"]):
        for part, shape in shapes.items():
            weight(f"blk.{layer}.{part}", *shape)
    path = save(w, f"{architecture}-{number}.gguf")
    written = llama("llama-simple", "-m", path, "-n", "10", PROMPT).stdout.decode()
    made = written.partition(PROMPT)[2].strip()
    return {"Path": str(path), "Prompt": PROMPT, "Made": made}


WINDOW = {"attention.sliding_window": 3}
LONG_ROPE = {"rope.dimension_count": 24, "rope.scaling.attn_factor": 1.2}
NEOX = {"attention.layer_norm_epsilon": 1e-5, "rope.dimension_count": 8}
GRANITE = {"logit_scale": 2.0, "residual_scale": 0.3, "embedding_scale": 4.0}
MIXTURE = {"expert_count": 5, "expert_used_count": 2}
NARROW = MIXTURE | {"expert_feed_forward_length": 32}
MODELS = [
    ("llama", WINDOW),
    ("llama", {"rope.scaling.type": "yarn", "rope.scaling.original_context_length": 8}),
    ("qwen3", WINDOW),
    ("gemma", WINDOW),
    ("gemma2", WINDOW),
    ("gemma2", WINDOW | {"attention.sliding_window_pattern": 3}),
    ("gemma3", WINDOW | {"attention.sliding_window_pattern": 2}),
    ("gemma3", {"attention.sliding_window": 0, "rope.freq_base": 100.0}),
    ("gemma3", {}),
    ("phi3", WINDOW),
    ("phi3", LONG_ROPE | {"rope.scaling.original_context_length": 8}),
    ("phi3", LONG_ROPE | {"rope.scaling.original_context_length": 4096}),
    ("granite", GRANITE),
    ("granite", GRANITE | {"attention.scale": 0.4}),
    ("olmo2", {}),
    ("smollm3", {}),
    ("gptneox", NEOX | {"use_parallel_residual": True}),
    ("gptneox", NEOX | {"use_parallel_residual": False, "rope.freq_base": 50.0}),
    ("llama", MIXTURE),
    ("qwen2moe", NARROW | {"expert_shared_feed_forward_length": 64}),
    ("qwen3moe", NARROW),
    ("gpt-oss", MIXTURE | WINDOW | {"expert_feed_forward_length": 64}),
]
cases = [*byte_level_cases(), *map(sentencepiece_case, ["sentencepiece", "Phi-3"])]
cases += [generated(i, *model) for i, model in enumerate(MODELS)]
(OUT / "cases.json").write_text(json.dumps(cases))
