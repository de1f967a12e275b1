format_version: 1
description: BERT-base (Devlin et al., 2018), uncased, with its pooler and no padding mask
inputs:
  - {name: input_ids, dtype: i64, shape: [1, 128]}
  - {name: token_type_ids, dtype: i64, shape: [1, 128]}
layers:
  - {type: embedding, name: words, entries: 30522, features: 768}
  - {type: embedding, name: token_types, from: token_type_ids, entries: 2, features: 768}
  - {type: add, name: embeddings, with: words}
  - {type: positions, name: positions, entries: 512}
  - {type: layer_norm, name: embeddings_norm, epsilon: 1e-12}
  - type: block
    name: encoder
    repeat: 12
    layers:
      - type: residual
        name: self
        layers:
          - {type: attention, name: attention, heads: 12}
      - {type: layer_norm, name: self_norm, epsilon: 1e-12}
      - type: residual
        name: mlp
        layers:
          - {type: linear, name: up, features: 3072, activation: gelu}
          - {type: linear, name: down, features: 768}
      - {type: layer_norm, name: mlp_norm, epsilon: 1e-12}
  - {type: select, name: first_token, axis: 1, index: 0}
  - {type: linear, name: pooler, features: 768, activation: tanh}
outputs: [encoder, pooler]
