format_version: 1
description: ViT-B/16 (Dosovitskiy et al., 2020), with a head of 1000 classes
inputs: {name: image, shape: [1, 3, 224, 224]}
layers:
  - {type: conv2d, name: patches, channels: 768, kernel: 16, stride: 16}
  - {type: reshape, shape: [768, -1]}
  - {type: transpose, axes: [0, 2, 1]}
  - {type: class_token, name: class_token}
  - {type: positions, name: positions}
  - type: block
    name: encoder
    repeat: 12
    layers:
      - type: residual
        name: self
        layers:
          - {type: layer_norm, name: norm, epsilon: 1e-6}
          - {type: attention, name: attention, heads: 12}
      - type: residual
        name: mlp
        layers:
          - {type: layer_norm, name: norm, epsilon: 1e-6}
          - {type: linear, name: up, features: 3072, activation: gelu}
          - {type: linear, name: down, features: 768}
  - {type: layer_norm, name: norm, epsilon: 1e-6}
  - {type: select, name: first_token, axis: 1, index: 0}
  - {type: linear, name: head, features: 1000}
