"""Random steps for `pytensor.scan`, which mix booleans, integers and floats, as scalars and as vectors."""

import numpy as np
import pytensor.tensor as pt

LENGTH = 3


def vector(a):
    return pt.broadcast_to(a, (LENGTH,))


def double(a):
    return a.astype("float64")


def signed(a):
    """PyTensor refuses to negate or subtract booleans."""
    return a.astype("int8") if a.dtype == "bool" else a


OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: signed(a) - b,
    lambda a, b: a / (1 + double(b) ** 2),
    lambda a, b: a > b,
    lambda a, b: (a > 0) + (b > 0),
    lambda a, b: (a > 0) * (b < 0.5),
    lambda a, b: (a > 0) ^ ~(b > 0),
    lambda a, b: pt.switch(a, b, 2),
    lambda a, b: pt.switch(a > 0, 0.5, b),
    lambda a, b: pt.maximum(a, b + 0.123),
    lambda a, b: pt.clip(double(a), -0.7, 0.9) * pt.sign(signed(b)),
    lambda a, b: pt.tanh(double(a)) ** 3 + abs(signed(b)),
    lambda a, b: pt.log1p(double(a) ** 2) * pt.sigmoid(double(b)),
    lambda a, b: (3.3 * a).astype("int64") // 2 % 3,
    lambda a, b: ((a > 0).astype("int8") * 100 + np.int8(100)) / np.float64(64),  # overflows
    lambda a, b: a.astype("bool") + b,
    lambda a, b: a.astype("float32") * 0.5,
    lambda a, b: vector(a).any() + vector(b > 0).all(),
    lambda a, b: vector(a > 0).sum() * vector(b).mean(),
    lambda a, b: vector(a > 0).max() + vector(b > 0).prod(),
    lambda a, b: vector(signed(a)) @ vector(b),
    lambda a, b: vector(signed(a)).cumsum()[::-1],
    lambda a, b: pt.concatenate([vector(a)[:1], vector(b)[1:]]),
    lambda a, b: double(vector(a))[[0, 0]].inc(vector(b)[:2]),
    lambda a, b: double(vector(a))[1].set(vector(b)[2]),
]


def random_step(seed, count=12):
    """A step over a row, four states and a constant. What it emits is the sum of all that it computed."""

    def step(row, level, levels, counter, flag, constant):
        rng = np.random.default_rng(seed)
        values = [row, level, levels, counter, flag, constant[0], constant[1:], row > 0, levels > row]
        for operation in rng.choice(OPERATIONS, count, replace=False):
            values.append(operation(*(values[i] for i in rng.integers(len(values), size=2))))
        total = vector(sum(pt.sin(double(value)) for value in values[-count:]))
        return pt.tanh(total[0] + level), pt.sin(total + row), counter + (row > 0), flag ^ (total[1] > row), total

    return step
