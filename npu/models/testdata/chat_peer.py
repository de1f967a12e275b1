"""Writes folders with a published tokenizer and several templates, and prints what transformers makes of some conversations."""

import json
import sys
from pathlib import Path

from transformers import AutoTokenizer

# These use what published templates do: tags that touch, indented blocks, namespaces, macros, slices and Python's methods.
TEMPLATES = [
    None,
    """{{ bos_token }}{% for m in messages %} {{ m['content'] | trim }}{% if loop.last %}{{ eos_token }}
{% endif -%}{{ loop.index0 }} {{ m.role | capitalize }}{%- endfor %}{# a note #}{{ '}}{{' }}

{% raw %}{{ a }}{{ b }}{% endraw %}
""",
    """{%- set ns = namespace(system='none', turns=0) %}\r
{% macro head(role, mark='<|im_start|>') -%}
    {{ mark ~ role }}
{% endmacro %}
{% if messages[0].role == 'system' %}
    {% set ns.system = messages[0].content %}
    {% set messages = messages[1:] %}
{% endif %}
{{ head('system') }}{{ ns.system | tojson }} {{ strftime_now('%Y') | length }}
{% for m in messages if m.content is string %}
    {% if tools is not none or documents %}{% break %}{% endif %}
    {{ head(m.role) }}{% generation %}{{ m.content.split('</think>')[-1].lstrip('\\n') }}{% endgeneration %}{{ pad_token }}
{% endfor %}
{{- head('assistant') if add_generation_prompt }}""",
]
TURNS = [
    " What is {{ 1 + 1 }}?\n",
    "<think>\nSo.\n</think>\n\nIt's 2, né 中",
    'Say "why" & {% how %}',
]
TALK = [
    {"role": ["user", "assistant"][i % 2], "content": text}
    for i, text in enumerate(TURNS)
]

cases = []
for i, template in enumerate(TEMPLATES):
    folder = Path(sys.argv[1]) / str(i)
    tokenizer = AutoTokenizer.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", add_bos_token=i == 1
    )  # which must not double the template's
    tokenizer.chat_template = template or tokenizer.chat_template
    tokenizer.save_pretrained(folder)
    (folder / "config.json").write_text('{"model_type": "llama"}')
    for messages in [
        TALK[:1],
        TALK,
        [{"role": "system", "content": "Be brief."}, *TALK],
    ]:
        ids = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )
        cases.append(
            {"config": str(folder / "config.json"), "messages": messages, "ids": ids}
        )
print(json.dumps(cases))
