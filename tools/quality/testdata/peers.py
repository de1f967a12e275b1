"""Other tools' perplexities, for the table of docs/quantizing-language-models.md. Finished work is kept in CACHE.

usage: peers.py transformers TEXT CACHE WINDOWS MODEL...   float32, as npulab scores it; 0 windows means all
       peers.py llama.cpp    TEXT CACHE WINDOWS MODEL...   F16, Q4_0 and Q4_K_M; its programs must be on PATH
"""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW = 1024


def load(name):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model.eval(), AutoTokenizer.from_pretrained(name)


def transformers_row(name, text, stem, most):
    model, tokenizer = load(name)
    ids = tokenizer(text.read_text(encoding="utf-8"))["input_ids"]
    windows = [ids[i : i + WINDOW] for i in range(0, len(ids) - 1, WINDOW)]
    windows = windows[: most or None]
    path = Path(f"{stem}-{text.stem}-losses.json")
    losses = json.loads(path.read_text()) if path.exists() else []
    for window in windows[len(losses) :]:
        x = torch.tensor([window])
        with torch.inference_mode():
            logits = model(x, use_cache=False).logits[0, :-1]
            loss = torch.nn.functional.cross_entropy(logits, x[0, 1:], reduction="sum")
        losses.append(float(loss))
        path.write_text(json.dumps(losses))
    mean = sum(losses[: len(windows)]) / sum(len(w) - 1 for w in windows)
    print(f"| {name} | transformers | {len(windows)} | {math.exp(mean):.4f} |")


def write_gguf(name, path):
    model, tokenizer = load(name)
    c = model.config
    w = gguf.GGUFWriter(path, c.model_type)
    w.add_context_length(c.max_position_embeddings)
    w.add_embedding_length(c.hidden_size)
    w.add_block_count(c.num_hidden_layers)
    w.add_head_count(c.num_attention_heads)
    if c.model_type == "gpt2":
        architecture, splitter = gguf.MODEL_ARCH.GPT2, "gpt-2"
        w.add_feed_forward_length(4 * c.hidden_size)
        w.add_layer_norm_eps(c.layer_norm_epsilon)
    else:
        architecture, splitter = gguf.MODEL_ARCH.LLAMA, "smollm"
        w.add_feed_forward_length(c.intermediate_size)
        w.add_head_count_kv(c.num_key_value_heads)
        w.add_layer_norm_rms_eps(c.rms_norm_eps)
        w.add_rope_freq_base(c.rope_parameters["rope_theta"])
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    w.add_tokenizer_model("gpt2")
    w.add_tokenizer_pre(splitter)
    w.add_token_list(tokenizer.convert_ids_to_tokens(list(range(c.vocab_size))))
    w.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    w.add_bos_token_id(c.bos_token_id)
    w.add_eos_token_id(c.eos_token_id)
    w.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(architecture, c.num_hidden_layers)
    for key, tensor in model.named_parameters():  # a tied head is not among them
        x = tensor.detach().numpy()
        if re.search(r"\.c_\w+\.weight", key):
            x = x.T
        if re.search(r"[qk]_proj", key):  # llama.cpp keeps rotary pairs side by side
            half = c.hidden_size // c.num_attention_heads // 2
            x = x.reshape(-1, 2, half, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        dtype = np.float16 if x.ndim == 2 and "wpe" not in key else np.float32
        stored = names.get_name(key, try_suffixes=(".weight", ".bias"))
        w.add_tensor(stored, np.ascontiguousarray(x, dtype))
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()


def bits(path, prefixes):
    tensors = gguf.GGUFReader(path).tensors
    chosen = [t for t in tensors if len(t.shape) == 2 and t.name.startswith(prefixes)]
    return 8 * sum(t.n_bytes for t in chosen) / sum(t.n_elements for t in chosen)


def run(*command):
    done = subprocess.run(
        [str(word) for word in command], check=True, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def llama_rows(name, text, stem, most):
    scores = {}
    for kind in ["F16", "Q4_0", "Q4_K_M"]:
        path = Path(f"{stem}-{kind}.gguf")
        log = Path(f"{stem}-{kind}-{text.stem}-{most}.log")
        if not path.exists() and kind == "F16":
            write_gguf(name, path)
        elif not path.exists():
            run("llama-quantize", f"{stem}-F16.gguf", path, kind)
        if not log.exists():
            options = ["-c", WINDOW, "-b", WINDOW, "--chunks", most or -1]
            options += ["-t", torch.get_num_threads(), "--no-warmup"]
            log.write_text(run("llama-perplexity", "-m", path, "-f", text, *options))
        scores[kind] = float(re.search(r"PPL = ([\d.]+)", log.read_text())[1])
        sizes = f"{bits(path, 'blk'):.2f} | {bits(path, ('blk', 'token')):.2f}"
        rise = scores[kind] / scores["F16"] - 1
        print(f"| {name} | {kind} | {sizes} | {scores[kind]:.4f} | {rise:+.1%} |")


if __name__ == "__main__":
    tool, text, cache, most, *models = sys.argv[1:]
    Path(cache).mkdir(exist_ok=True)
    for name in models:
        row = {"transformers": transformers_row, "llama.cpp": llama_rows}[tool]
        row(name, Path(text), Path(cache) / Path(name).name, int(most))
