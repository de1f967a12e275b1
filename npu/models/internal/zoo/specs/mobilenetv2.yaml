format_version: 1
description: MobileNetV2 (Sandler et al., 2018) at width 1.0, as in torchvision
inputs: {name: image, shape: [1, 3, 224, 224]}
layers:
  - {type: conv2d, name: stem, channels: 32, kernel: 3, stride: 2, padding: 1, bias: false}
  - {type: batch_norm, name: stem_bn, activation: relu6}
  - type: block
    name: stage1
    layers:
      - {type: depthwise, name: depthwise, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 16, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: block
    name: stage2_first
    layers:
      - {type: conv2d, name: expand, channels: 96, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 24, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: residual
    name: stage2
    repeat: 1
    layers:
      - {type: conv2d, name: expand, channels: 144, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 24, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: block
    name: stage3_first
    layers:
      - {type: conv2d, name: expand, channels: 144, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 32, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: residual
    name: stage3
    repeat: 2
    layers:
      - {type: conv2d, name: expand, channels: 192, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 32, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: block
    name: stage4_first
    layers:
      - {type: conv2d, name: expand, channels: 192, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 64, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: residual
    name: stage4
    repeat: 3
    layers:
      - {type: conv2d, name: expand, channels: 384, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 64, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: block
    name: stage5_first
    layers:
      - {type: conv2d, name: expand, channels: 384, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 96, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: residual
    name: stage5
    repeat: 2
    layers:
      - {type: conv2d, name: expand, channels: 576, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 96, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: block
    name: stage6_first
    layers:
      - {type: conv2d, name: expand, channels: 576, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 160, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: residual
    name: stage6
    repeat: 2
    layers:
      - {type: conv2d, name: expand, channels: 960, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 160, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - type: block
    name: stage7
    layers:
      - {type: conv2d, name: expand, channels: 960, kernel: 1, bias: false}
      - {type: batch_norm, name: expand_bn, activation: relu6}
      - {type: depthwise, name: depthwise, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: depthwise_bn, activation: relu6}
      - {type: conv2d, name: project, channels: 320, kernel: 1, bias: false}
      - {type: batch_norm, name: project_bn}
  - {type: conv2d, name: head, channels: 1280, kernel: 1, bias: false}
  - {type: batch_norm, name: head_bn, activation: relu6}
  - {type: global_avg_pool, name: avgpool}
  - flatten
  - {type: linear, name: fc, features: 1000}
