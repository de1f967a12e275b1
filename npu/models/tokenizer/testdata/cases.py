"""Writes tokenizers of each family, with what the tokenizers package makes of some texts.

usage: cases.py TEXTS.json CORPUS OUTDIR [HUB_NAME...]

The families' own files are gated or large, so each is stood in for by its
pipeline with a small vocabulary trained on CORPUS.
"""

import io
import json
import random
import sys
from pathlib import Path

import sentencepiece
from huggingface_hub import hf_hub_download
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    processors,
    trainers,
)
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"


def cased(suffix, digits):
    letters = [f"{UPPER}*{LOWER}+", f"{UPPER}+{LOWER}*"]
    words = "|".join(r"[^\r\n\p{L}\p{N}]?" + word + suffix for word in letters)
    return f"{words}|{digits}" + r"| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACES


# The expressions in the tokenizer.json of the models that llama.cpp splits otherwise.
OWN_RULES = {
    "tekken": [cased("", r"\p{N}")],
    "gpt-4o": [cased("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", r"\p{N}{1,3}")],
    "deepseek-v3": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
        r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*" + SPACES,
    ],
}

texts = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
corpus = (
    Path(sys.argv[2]).read_text(encoding="utf-8")[:100_000].splitlines() + texts[:200]
)
out = Path(sys.argv[3])


def save(name, tokenizer, text=None, gguf=None, encode=None):
    (out / name).mkdir()
    if gguf:
        (out / name / "gguf.json").write_text(json.dumps(gguf))
    if not encode:
        (out / name / "tokenizer.json").write_text(
            text or tokenizer.to_str(), encoding="utf-8"
        )
    expect(name, tokenizer, encode)


def expect(name, tokenizer, encode=None):
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ids = (
        [encode(t) for t in texts]
        if encode
        else [e.ids for e in tokenizer.encode_batch_fast(texts)]
    )
    rng = random.Random(1)
    size = tokenizer.get_vocab_size()
    ids += [
        [rng.randrange(rng.choice([300, size + 5])) for _ in range(rng.randrange(8))]
        for _ in range(200)
    ]
    decoded = tokenizer.decode_batch(ids, skip_special_tokens=False)
    (out / name / "want.json").write_text(json.dumps({"ids": ids, "decoded": decoded}))


def build(
    model,
    normalizer=None,
    splitter=None,
    decoder=None,
    processor=None,
    special=("<unk>", "<s>", "</s>"),
):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.decoder, tokenizer.post_processor = decoder, processor
    tokenizer.add_special_tokens(list(special))
    return tokenizer


def train(splitter, alphabet=()):
    tokenizer = build(models.BPE(), splitter=splitter, special=())
    trainer = trainers.BpeTrainer(
        vocab_size=2000,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=list(alphabet),
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(m) for m in model["merges"]]


def as_gguf(tokenizer, rule, before=()):
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    added = tokenizer.get_added_tokens_decoder()
    merges = [" ".join(m) for m in json.loads(tokenizer.to_str())["model"]["merges"]]
    types = [3 if i in added else 1 for i in range(len(tokens))]
    return {
        "Model": "gpt2",
        "Pre": rule,
        "Tokens": tokens,
        "Types": types,
        "Merges": merges,
        "Before": before,
    }


def words(*expressions):
    splits = [pre.Split(Regex(expression), "isolated") for expression in expressions]
    return pre.Sequence([*splits, pre.ByteLevel(False, use_regex=False)])


bos = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])

vocab, merges = train(pre.ByteLevel(False, use_regex=False), pre.ByteLevel.alphabet())
both = processors.Sequence([processors.ByteLevel(), bos])
t = build(
    models.BPE(vocab, merges[::2], ignore_merges=True),
    None,
    words(LLAMA3),
    decoders.ByteLevel(),
    both,
)
save("llama3", t, gguf=as_gguf(t, "llama-bpe", [1]))
t = build(
    models.BPE(vocab, merges),
    norm.NFC(),
    words(LLAMA3.replace("{1,3}", "")),
    decoders.ByteLevel(),
)
save("qwen2", t)
t.normalizer = None  # a GGUF file has none
save("qwen2-gguf", t, gguf=as_gguf(t, "qwen2"))
for rule, expressions in OWN_RULES.items():
    bpe = models.BPE(vocab, merges, ignore_merges=rule == "tekken")
    t = build(bpe, None, words(*expressions), decoders.ByteLevel())
    save(rule, t, gguf=as_gguf(t, rule))
roberta = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
t = build(
    models.BPE(vocab, merges),
    norm.Lowercase(),
    pre.ByteLevel(True),
    decoders.ByteLevel(),
    roberta,
)
t.add_special_tokens(
    [AddedToken("<mask>", lstrip=True), AddedToken("<|im_end|>", rstrip=True)]
)
t.add_tokens(
    [
        AddedToken("ing", single_word=True),
        AddedToken("HELLO"),
        AddedToken("hello w"),
        AddedToken("日本"),
    ]
)
save("added-tokens", t)

proto = io.BytesIO()
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(corpus),
    model_writer=proto,
    model_type="bpe",
    vocab_size=2000,
    byte_fallback=True,
    normalization_rule_name="identity",
    remove_extra_whitespaces=False,
    allow_whitespace_only_pieces=True,
    minloglevel=2,
)
sp = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
pieces = [sp.id_to_piece(i) for i in range(len(sp))]
vocab = {p: i for i, p in enumerate(pieces)}
merges = [
    (p[:i], p[i:])
    for p in pieces[259:]
    for i in range(1, len(p))
    if p[:i] in vocab and p[i:] in vocab
]


def sentence_bpe(**settings):
    return models.BPE(
        vocab,
        merges,
        **{"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True, **settings},
    )


unmark = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
stripped = decoders.Sequence([*unmark, decoders.Strip(" ", 1, 0)])
t = build(
    sentence_bpe(),
    norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
    None,
    stripped,
    bos,
)
save("llama2", t)
MARKER = {"content": "ing", "normalized": False, "lstrip": False, "rstrip": True}
for name, (family, settings) in {
    "llama2-class": ("llama", {"legacy": False}),
    "llama2-legacy": ("llama", {"legacy": True, "pad_token": "e"}),
    "llama2-no-space": ("llama", {"add_prefix_space": False}),
    "llama2-added": ("llama", {"added_tokens_decoder": {vocab["ing"]: MARKER}}),
    "llama2-in-mistral": ("mistral", {}),
}.items():
    save(name, t)
    settings = settings | {"tokenizer_class": "LlamaTokenizerFast"}
    (out / name / "tokenizer_config.json").write_text(json.dumps(settings))
    (out / name / "config.json").write_text(json.dumps({"model_type": family}))
    expect(name, AutoTokenizer.from_pretrained(out / name).backend_tokenizer)
gguf = {
    "Model": "llama",
    "Tokens": pieces,
    "Types": [2, 3, 3] + [6] * 256 + [1] * (len(pieces) - 259),
    "Scores": [sp.get_score(i) for i in range(len(sp))],
    "Before": [1],
    "AddSpacePrefix": True,
}
# SentencePiece itself does not look for special tokens in the text.
save(
    "sentencepiece",
    t,
    gguf=gguf,
    encode=lambda s: t.encode(s).ids if "<" in s else [1, *sp.encode(s)],
)
save(
    "mistral",
    build(
        sentence_bpe(),
        None,
        pre.Metaspace(prepend_scheme="first", split=False),
        stripped,
        bos,
    ),
)
splitter = pre.Split(" ", "merged_with_previous")
save(
    "gemma",
    build(
        sentence_bpe(), norm.Replace(" ", "▁"), splitter, decoders.Sequence(unmark), bos
    ),
)
save(
    "metaspace",
    build(
        sentence_bpe(byte_fallback=False),
        norm.NFKC(),
        pre.Metaspace(),
        decoders.Metaspace(),
    ),
)

tidy = norm.Sequence(
    [norm.NFKD(), norm.StripAccents(), norm.Strip(), norm.Replace(Regex(" {2,}"), " ")]
)
others = {
    "whitespace": pre.Whitespace(),
    "punctuation": pre.Sequence(
        [pre.WhitespaceSplit(), pre.Punctuation("contiguous"), pre.Digits()]
    ),
    "inverted": pre.Split(Regex(r"\p{L}+"), "removed", invert=True),
    **{
        b: pre.Split(Regex("[e ]"), b)
        for b in ["removed", "contiguous", "merged_with_previous", "merged_with_next"]
    },
}
for name, splitter in others.items():
    save(name, build(sentence_bpe(byte_fallback=False, fuse_unk=False), tidy, splitter))

for name in sys.argv[4:]:
    text = Path(hf_hub_download(name, "tokenizer.json")).read_text(encoding="utf-8")
    t = Tokenizer.from_str(text)
    rule = {"distilgpt2": "gpt-2", "SmolLM2-135M": "smollm"}.get(name.split("/")[1])
    save(name.split("/")[1], t, text, rule and as_gguf(t, rule))
