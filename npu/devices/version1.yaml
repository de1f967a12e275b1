# What version 1 of the format implied for a unit that is post_processing or prebuilt.
# Old files must compile as they did, so this never changes.
max_post_steps: 8
carriers:
  - {name: Abs, op: Abs, in: [f16], out: f16}
  - {name: Abs, op: Abs, in: [f32], out: f32}
  - {name: Convert, op: Cast, in: [f32], out: f16}
  - {name: Convert, op: Cast, in: [f16], out: f32}
  - {name: Maximum, op: Max, in: [f16, f16], out: f16}
  - {name: FakeQuantize, op: Max, in: [f16, f16, f16, f16, f16], out: f16}
