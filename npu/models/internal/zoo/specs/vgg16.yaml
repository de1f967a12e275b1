format_version: 1
description: VGG-16 (Simonyan and Zisserman, 2014), configuration D
inputs: {name: image, shape: [1, 3, 224, 224]}
layers:
  - {type: conv2d, name: conv1_1, channels: 64, kernel: 3, padding: 1, activation: relu}
  - {type: conv2d, name: conv1_2, channels: 64, kernel: 3, padding: 1, activation: relu}
  - {type: max_pool, name: pool1, kernel: 2}
  - {type: conv2d, name: conv2_1, channels: 128, kernel: 3, padding: 1, activation: relu}
  - {type: conv2d, name: conv2_2, channels: 128, kernel: 3, padding: 1, activation: relu}
  - {type: max_pool, name: pool2, kernel: 2}
  - {type: conv2d, name: conv3_1, channels: 256, kernel: 3, padding: 1, activation: relu}
  - {type: conv2d, name: conv3_2, channels: 256, kernel: 3, padding: 1, activation: relu}
  - {type: conv2d, name: conv3_3, channels: 256, kernel: 3, padding: 1, activation: relu}
  - {type: max_pool, name: pool3, kernel: 2}
  - {type: conv2d, name: conv4_1, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {type: conv2d, name: conv4_2, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {type: conv2d, name: conv4_3, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {type: max_pool, name: pool4, kernel: 2}
  - {type: conv2d, name: conv5_1, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {type: conv2d, name: conv5_2, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {type: conv2d, name: conv5_3, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {type: max_pool, name: pool5, kernel: 2}
  - flatten
  - {type: linear, name: fc6, features: 4096, activation: relu}
  - {type: linear, name: fc7, features: 4096, activation: relu}
  - {type: linear, name: fc8, features: 1000}
