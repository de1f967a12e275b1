"""Cases of random kernels, which mix strides, masks, loops, branches, reductions and gathers."""

import importlib
import os
import random
import sys
from pathlib import Path

import numpy as np

from save import save

SIZE = 6000  # of the array that is loaded from; offsets start in its middle


class Writer:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.R, self.C = rng.choice([1, 4, 8, 16]), rng.choice([2, 8, 16])
        self.rows, self.cols = rng.randint(1, 3 * self.R), rng.randint(1, 3 * self.C)
        self.down, self.across = -(-self.rows // self.R), -(-self.cols // self.C) + (rng.random() < 0.15)
        self.lines, self.loops, self.tiles, self.depth = [], [], [], 1

    def say(self, line):
        self.lines.append("    " * self.depth + line)

    def ids(self):
        down, across, pick = self.down, self.across, self.rng.randrange(4)
        if pick == 0:
            self.say(f"p = tl.program_id(0)\n    i, j = p // {across}, p % {across}")
        elif pick == 1:
            self.say(f"p = tl.program_id(0)\n    top = p // {2 * across} * 2\n    tall = min({down} - top, 2)")
            self.say(f"i, j = top + p % {2 * across} % tall, p % {2 * across} // tall")
        else:
            self.say(f"i, j = {self.rng.choice(['', f'{down - 1} - '])}tl.program_id(1), tl.program_id(0)")
        return [down * across] if pick < 2 else [across, down]

    def scalar(self):
        return self.rng.choice(["i", "j", "1", "i // 2", "(i + j) % 3", *self.loops * 4])

    def index(self, base):
        pick = self.rng.choice
        return pick([base] * 6 + [
            f"({base} + {pick([-2, 1, 3])})", f"({base} + {self.scalar()} * {pick([1, 2, self.R, self.C])})",
            f"(9 - {base})", f"({base} % {pick([3, self.rows, self.cols])})", f"({base} // 2)", f"tl.load(ids + {base})",
            f"({base} + tl.load(ids + {self.scalar()} + 9))", f"{base}.to(tl.int64)",
        ])  # fmt: skip

    def mask(self, r, c):
        pick = self.rng.choice
        parts = [
            f"({r} < {self.rows})", f"({c} < {self.cols})", f"({r} >= {pick([0, 1])})", f"({c} > {pick([-1, 2])})", "(r < rows)", "(c < cols)",
            f"(r + c < {self.rng.randint(0, 30)})", "(c <= r)", f"(c * 0 + {self.scalar()} < 2)", "(tl.load(ids + r) > 3)", "((r < 2) | (c > 4))",
        ]  # fmt: skip
        return " & ".join(self.rng.choices(parts, [4, 4, 2, 2, 3, 3, 1, 1, 1, 1, 1], k=self.rng.randint(1, 3)))

    def load(self):
        pick, r, c = self.rng.choice, self.index("r"), self.index("c")
        at = f"x + {SIZE // 2} + {r} * {pick([0, 1, 17, -5, self.cols])} + {c} * {pick([1, 1, 1, 0, 2, 19])} + {self.scalar()} * {pick([0, 0, 7, 64])}"
        return pick(
            [f"tl.load({at})"]
            + [f"tl.load({at}, mask={self.mask(r, c)}, other={pick(['0.0', '0.0', '1.5', 'c * 0.5'])})"] * 3
        )

    def tile(self, depth=2):
        pick = self.rng.choice
        if depth == 0:
            return pick([self.load(), *self.tiles[-2:]])
        a, b = self.tile(depth - 1), self.tile(depth - 1)
        return pick([
            a, f"({a} + {b})", f"({a} * {b})", f"tl.where({self.mask('r', 'c')}, {a}, {pick([b, '0.0'])})", f"({a} + {self.index('r')} - {self.index('c')})",
            f"({a} - tl.sum({b}, 1)[:, None])", f"({a} + tl.max({b}, 0)[None, :])", f"({a} + tl.sum({b}))", f"tl.cumsum({a}, {pick([0, 1])})",
            f"tl.trans(tl.trans({a}) + tl.min({b}, 1)[None, :])",
            *[f"tl.dot({a}, {b})", f"tl.dot({a}, tl.trans({b}))"] * (self.R == self.C == 16),
        ])  # fmt: skip

    def statement(self):
        pick, name, kind = self.rng.choice, f"t{len(self.lines)}", self.rng.randrange(4 if self.depth < 3 else 1)
        self.say(f"{name} = {self.tile()}")
        self.tiles.append(name)
        kept = len(self.tiles)
        if kind == 1:
            self.say(f"if {pick([f'i + {self.scalar()} < 2', 'tl.load(ids + j) > 4', 'i < rows'])}:")
        elif kind > 1:
            start = pick(["0", "0", "1", "i", "tl.maximum(0, i * 2 - 1)", *self.loops])
            end = pick(
                ["4", "5", "i + 1", "2 * j + 2", "tl.minimum(i + j + 1, 3)", "(j + 3).to(tl.int64)", *self.loops]
            )
            if "maximum" not in start and self.rng.random() < 0.1:
                end = "tl.cdiv(3 * i + 1, 2)"
            self.say(f"at{name} = x + {SIZE // 2} + r * 3 + c")
            self.say(f"for n{name} in range({start}, {end}, {pick([1, 1, 2])}):")
            self.loops.append(f"(n{name} + 0 * i).to(tl.int32)")
        if kind > 0:
            self.depth += 1
            self.statement()
            self.say(f"{name} = {name} * {pick([1.0, 0.5])} + {self.tiles[-1]}")
            if kind > 1:
                self.say(f"{name} += tl.load(at{name})")
                self.say(f"at{name} += {pick(['5', self.C, self.scalar()])}")
                self.loops.pop()
            self.depth -= 1
            del self.tiles[kept:]
            if kind > 1 and self.rng.random() < 0.5:
                self.say(f"{name} -= tl.load(at{name})")

    def kernel(self, name):
        pick, grid = self.rng.choice, self.ids()
        self.say(f"r = (i * {self.R} + tl.arange(0, {self.R}))[:, None]")
        self.say(f"c = (j * {self.C} + tl.arange(0, {self.C}))[None, :]")
        for _ in range(self.rng.randint(1, 2)):
            self.statement()
        place = pick(
            ["r * cols + c", "r * cols + c", "r + c * rows", "r * (cols + 3) + c + 2", "(rows - 1 - r) * cols + c"]
        )
        mask = "(r < rows) & (c < cols)" + pick(["", "", f" & {self.mask('r', 'c')}"])
        old = f" + tl.load(y + {place}, mask=(r < rows) & (c < cols))"
        self.say(
            pick(
                [f"tl.store(y + {place}, {self.tiles[-1]}{pick(['', old])}, mask={mask})"] * 4
                + [f"tl.atomic_add(y + {place}, {self.tiles[-1]}, mask={mask})"]
            )
        )
        if self.rng.random() < 0.3:
            self.say(f"tl.store(z + j * 64 + i * {self.R} + tl.arange(0, {self.R}), tl.max({self.tiles[0]}, 1))")
        return grid, f"@triton.jit\ndef {name}(x, ids, y, z, rows, cols):\n" + "\n".join(self.lines) + "\n"


folder = Path(sys.argv[1])
first, count = map(int, os.environ.get("NPULAB_SEEDS", "0 40").split())
writers = {f"seed{seed}": Writer(seed) for seed in range(first, first + count)}
kernels = {name: writer.kernel(name) for name, writer in writers.items()}
(folder / "written.py").write_text(
    "import triton\nimport triton.language as tl\n\n" + "\n".join(text for _, text in kernels.values())
)
sys.path.append(str(folder))
module, rng, cases = importlib.import_module("written"), np.random.default_rng(first), {}
for name, w in writers.items():
    # Small whole numbers make most sums exact, in any order.
    x, ids, y, z = (
        rng.integers(lo, hi, n).astype(t)
        for lo, hi, n, t in [
            (-2, 3, SIZE, "f4"),
            (0, 9, 80, "i4"),
            (0, 9, w.rows * (w.cols + 3), "f4"),
            (0, 9, 256, "f4"),
        ]
    )
    cases[name] = (getattr(module, name), kernels[name][0], x, ids, y, z, w.rows, w.cols)
save(cases, folder)
