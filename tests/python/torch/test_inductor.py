"""`torch.compile` with Inductor's Pallas back end gives eager's results, and Tegula runs it."""

import contextlib
import dataclasses

import jax
import pytest
import torch
from torch.nn import functional

import tegula
import tegula.torch
from tegula.torch import _planning


@pytest.fixture(autouse=True)
def seeded(seed):
    torch.manual_seed(seed)
    torch.compiler.reset()


@dataclasses.dataclass
class Drawn:
    shape: tuple
    dtype: torch.dtype = torch.float32

    def draw(self):
        scale = 1 if self.dtype.is_floating_point else 5
        return (scale * torch.randn(self.shape)).to(self.dtype)


def compiled(function, dynamic=False):
    return torch.compile(function, dynamic=dynamic, options={"cpu_backend": "pallas"})


@contextlib.contextmanager
def counting():
    grown, before = {}, tegula.stats()
    yield grown
    grown.update({name: count - before[name] for name, count in tegula.stats().items()})


def check(function, ours, operands):
    """Also compares the operands afterwards, since a graph may write to them."""
    copies = [x.clone() for x in operands]
    expected = function(*copies)
    with counting() as grown:
        actual = ours(*operands)
    assert grown["launches"] > 0
    assert grown["fallbacks"] == 0
    tolerance = 2e-2 if operands[0].dtype in (torch.bfloat16, torch.float16) else 2e-5
    torch.testing.assert_close(
        (actual, operands), (expected, copies), rtol=tolerance, atol=tolerance
    )
    return grown


def update_in_place(x, y):
    x.add_(y).mul_(2)
    return x + 1


MATRIX, ROW = Drawn((33, 70)), Drawn((70,))
LARGE, LONG_ROW = Drawn((300, 1024)), Drawn((1024,))

GRAPHS = {
    "pointwise": (lambda x, y: torch.sigmoid(x * y + 1) * x, MATRIX, ROW),
    "functions": (lambda x: x.sin() + x.tanh() + x.abs().sqrt() + functional.gelu(x), MATRIX),
    "where": (lambda x, y: torch.where(x > y, x, 2 * y).clamp(-1, 1), MATRIX, Drawn((33, 1))),
    "integers": (lambda x: (3 * x + 1) // 2 % 5, Drawn((5, 7), torch.int64)),
    "bfloat16": (lambda x: x * x + 1, Drawn((5, 70), torch.bfloat16)),
    "float64": (lambda x: x.exp().sum(-1), Drawn((5, 70), torch.float64)),
    "in_place": (update_in_place, LARGE, LARGE),
    "transposed": (lambda x, y: x.T + y, Drawn((8, 16)), Drawn((16, 8))),
    "sliced": (lambda x: x[::2, 1::3] + 1, Drawn((16, 18))),
    "concatenated": (lambda x: torch.cat([x + 1, 2 * x], 1), Drawn((8, 16))),
    "total": (lambda x: x.sum(), MATRIX),
    "row_sums": (lambda x: (x * x).sum(-1), LARGE),
    "middle_sums": (lambda x: x.sum(1), Drawn((3, 33, 70))),
    "extremes": (lambda x: (x.amax(-1), x.argmax(-1)), MATRIX),
    "variance": (lambda x: x.var(-1), MATRIX),
    "softmax": (lambda x: x.softmax(-1), LARGE),
    "softmax_of_columns": (lambda x: x.softmax(0), MATRIX),
    "log_softmax": (lambda x: x.log_softmax(-1), Drawn((3, 5, 700))),
    "layer_norm": (
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        LARGE,
        LONG_ROW,
        LONG_ROW,
    ),
    "rms_norm": (lambda x, w: functional.rms_norm(x, w.shape, w), MATRIX, ROW),
    "batch_norm": (
        lambda x, m: functional.batch_norm(x, m, m * m + 1),
        Drawn((3, 4, 5, 6)),
        Drawn((4,)),
    ),
    "after_a_matmul": (lambda x, w: functional.gelu(x @ w).softmax(-1), MATRIX, Drawn((70, 32))),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(name):
    function, *operands = GRAPHS[name]
    ours = compiled(function)
    check(function, ours, [each.draw() for each in operands])
    again = check(function, ours, [each.draw() for each in operands])
    assert again["compiles"] == again["cache_hits"] == 0


@pytest.mark.filterwarnings("error:Inductor")
def test_dynamic_shapes():
    def function(x):
        return (x + 1).exp()

    ours = compiled(function, dynamic=True)
    for shape in ((5, 7), (9, 33), (5, 7)):
        check(function, ours, [torch.randn(shape)])


def test_reductions_of_dynamic_shapes_are_warned_of():
    with pytest.warns(RuntimeWarning, match="dynamic=False"):
        compiled(lambda x: x.softmax(-1), dynamic=True)(torch.randn(5, 7))


def test_rows_by_negative_indices():
    def function(table, indices):
        return 2 * table[indices]

    check(function, compiled(function), [torch.randn(10, 8), torch.tensor([1, -2, 3])])


def test_operands_with_other_strides():
    check(update_in_place, compiled(update_in_place), [torch.randn(16, 8).T, torch.randn(8, 16)])


def test_gradients():
    def function(x, weight):
        return (torch.tanh(x * weight) ** 2).sum()

    operands = [each.draw().requires_grad_() for each in (MATRIX, ROW)]
    loss = compiled(function)(*operands)
    with counting() as grown:
        gradients = torch.autograd.grad(loss, operands)
    assert grown["launches"] > 0
    torch.testing.assert_close(gradients, torch.autograd.grad(function(*operands), operands))


def test_the_programs_own_jax_is_left_alone(monkeypatch):
    monkeypatch.setattr(jax, "clear_caches", lambda: pytest.fail("JAX's caches were cleared"))
    with jax.enable_x64(False):
        check(torch.exp, compiled(torch.exp), [MATRIX.draw()])
        assert jax.numpy.ones(1).dtype == "float32"


def test_what_cannot_be_compiled_is_left_to_jax(monkeypatch):
    def refuse(*_):
        raise NotImplementedError("not this one")

    monkeypatch.setattr(_planning, "plan", refuse)
    x, y = MATRIX.draw(), MATRIX.draw()
    expected = 2 * (x + y)
    with counting() as grown:
        result = compiled(update_in_place)(x, y)
    assert grown["fallbacks"] > 0
    torch.testing.assert_close((x, result), (expected, expected + 1))
