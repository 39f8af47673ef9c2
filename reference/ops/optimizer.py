"""One step of an optimiser. x is the parameter, and each op gives it and then the state after the step.

State that is not given is not kept, and comes out empty. With `maximize` the gradient changes its sign. Weight decay
adds weight_decay · x to the gradient or, if it is decoupled, first multiplies x by 1 - lr · weight_decay.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from layerdiff.reference.arrays import Array, bare, namespace
from layerdiff.reference.branches import above
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.tables import table


@dataclass(frozen=True)
class StepForms:
    """The steps that optimisers write in different ways."""

    average: Callable[[Array, Array, float], Array]  # of the old value and the new, with the old one's share
    quotient: Callable[[Array, Array, Array], Array]  # a rate times a numerator, over a denominator


PLAIN = StepForms(lambda old, new, share: share * old + (1 - share) * new, lambda rate, a, b: rate * (a / b))


def _decayed(
    x: Array, grad: Array, lr: float, weight_decay: float, decoupled: bool, maximize: bool, **state: Array | None
) -> Result:
    """The parameter and the gradient that the step starts from."""
    for name, tensor in {"grad": grad, **state}.items():
        require_shape(name, tensor, x.shape)
    g = -grad if maximize else grad
    shrinks, adds = (lr * weight_decay, 0) if decoupled else (0, weight_decay)

    def pullback(dx: Array, dg: Array) -> tuple[Array, Array]:
        return dx - shrinks * dx + adds * dg, -dg if maximize else dg

    return (x - shrinks * x if shrinks else x, g + adds * x if adds else g), pullback  # type: ignore[return-value]


def _root(v: Array, eps: float, eps_inside: bool) -> Result:
    """√v + eps, or √(v + eps)."""
    root = namespace(v).sqrt(v + eps if eps_inside else v)
    return root if eps_inside else root + eps, lambda dy: (dy / (2 * root),)


def _or_empty(state: Array | None, x: Array) -> Array:
    return namespace(x).zeros_like(x, shape=(0,)) if state is None else state


@op
def sgd_step(
    x: Array,
    grad: Array,
    momentum_buffer: Array,
    lr: float = 1e-3,
    momentum: float = 0.0,
    dampening: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
    maximize: bool = False,
    decoupled_weight_decay: bool = False,
    lr_in_buffer: bool = False,
) -> Result:
    """b ← momentum · b + (1 - dampening) g, and x ← x - lr · b, or with `nesterov` x - lr (g + momentum · b).

    With `lr_in_buffer`, g is multiplied by lr and the step is not. Without momentum, b stays and the step is lr · g.
    """
    (start, g), decay_back = _decayed(
        x, grad, lr, weight_decay, decoupled_weight_decay, maximize, momentum_buffer=momentum_buffer
    )
    before, after = (lr, 1) if lr_in_buffer else (1, lr)
    kept, added = (momentum, 1 - dampening) if momentum else (1, 0)
    of_g, of_buffer = (1, momentum) if nesterov or not momentum else (0, 1)
    buffer = kept * momentum_buffer + added * (before * g) if momentum else momentum_buffer
    direction = buffer if not of_g else before * g + of_buffer * buffer if momentum else before * g

    def pullback(cotangents: tuple[Array, Array]) -> tuple[Array, ...]:
        dx, dbuffer = cotangents
        dbuffer = dbuffer - after * of_buffer * dx
        return *decay_back(dx, before * (added * dbuffer - after * of_g * dx)), kept * dbuffer  # type: ignore[call-arg]

    return (start - after * direction, buffer), pullback


def adam(
    spelling: StepForms,
    x: Array,
    grad: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    max_exp_avg_sq: Array | None,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    maximize: bool,
    correction: str,
    eps_root: float,
    decoupled_weight_decay: bool = True,
) -> Result:
    """`adam_step`, in this spelling."""
    require(step >= 1, f"step counts from 1, so it cannot be {step}")
    require(correction in ("moments", "rate", "none"), f"correction must be moments, rate or none, not {correction!r}")
    state = {"exp_avg": exp_avg, "exp_avg_sq": exp_avg_sq, "max_exp_avg_sq": max_exp_avg_sq}
    (start, g), decay_back = _decayed(x, grad, lr, weight_decay, decoupled_weight_decay, maximize, **state)
    xp = namespace(x)
    m, v = spelling.average(exp_avg, g, beta1), spelling.average(exp_avg_sq, g * g, beta2)
    largest = v if max_exp_avg_sq is None else xp.maximum(max_exp_avg_sq, v)
    first, second = (1 if correction == "none" else bare(1 - (table(x, b) * 1) ** step) for b in (beta1, beta2))
    rate, divisor = (lr * second**0.5 / first, 1) if correction == "rate" else (lr / first, second)
    # √(v / divisor + eps_root), in an order in which a small divisor does not make v overflow.
    root, root_back = _root(largest, eps_root * divisor, eps_inside=True)
    denominator = root / divisor**0.5 + eps
    change = spelling.quotient(rate, m, denominator)

    def pullback(cotangents: tuple[Array, ...]) -> tuple[Array | None, ...]:
        dx, dm, dv, dmax = cotangents
        (dlargest,) = root_back(dx * change / (denominator * divisor**0.5))
        if max_exp_avg_sq is not None:
            wins = above(v, max_exp_avg_sq)
            dlargest, dmax = (dlargest + dmax) * wins, (dlargest + dmax) * (1 - wins)
        dm, dv = dm - dx * rate / denominator, dv + dlargest
        dg = (1 - beta1) * dm + (1 - beta2) * 2 * g * dv
        return *decay_back(dx, dg), beta1 * dm, beta2 * dv, dmax  # type: ignore[call-arg]

    return (start - change, m, v, _or_empty(None if max_exp_avg_sq is None else largest, x)), pullback


@op
def adam_step(
    x: Array,
    grad: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    max_exp_avg_sq: Array | None = None,
    step: int = 1,
    lr: float = 1e-3,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    maximize: bool = False,
    correction: str = "moments",
    eps_root: float = 0.0,
    decoupled_weight_decay: bool = False,
) -> Result:
    """m ← β₁m + (1 - β₁)g, v ← β₂v + (1 - β₂)g², and x ← x - lr · m̂ / (√(v̂ + eps_root) + eps).

    m̂ and v̂ are m and v over 1 - β^step. The correction "rate" puts those factors into lr, so that eps meets the
    uncorrected v, and "none" leaves them out. With `max_exp_avg_sq`, the largest v so far stands for v (AMSGrad).
    """
    rates = step, lr, beta1, beta2, eps, weight_decay, maximize, correction, eps_root
    return adam(PLAIN, x, grad, exp_avg, exp_avg_sq, max_exp_avg_sq, *rates, decoupled_weight_decay)


@op
def adamw_step(
    x: Array,
    grad: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    max_exp_avg_sq: Array | None = None,
    step: int = 1,
    lr: float = 1e-3,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0.01,
    maximize: bool = False,
    correction: str = "moments",
    eps_root: float = 0.0,
) -> Result:
    """`adam_step` with decoupled weight decay."""
    rates = step, lr, beta1, beta2, eps, weight_decay, maximize, correction, eps_root
    return adam(PLAIN, x, grad, exp_avg, exp_avg_sq, max_exp_avg_sq, *rates)


def rmsprop(
    spelling: StepForms,
    x: Array,
    grad: Array,
    square_avg: Array,
    momentum_buffer: Array | None,
    grad_avg: Array | None,
    lr: float,
    alpha: float,
    eps: float,
    weight_decay: float,
    momentum: float,
    maximize: bool,
    eps_inside: bool,
    decoupled_weight_decay: bool,
    lr_in_buffer: bool,
) -> Result:
    """`rmsprop_step`, in this spelling."""
    require(momentum_buffer is not None or not momentum, "momentum needs a momentum_buffer")
    state = {"square_avg": square_avg, "momentum_buffer": momentum_buffer, "grad_avg": grad_avg}
    (start, g), decay_back = _decayed(x, grad, lr, weight_decay, decoupled_weight_decay, maximize, **state)
    v = spelling.average(square_avg, g * g, alpha)
    mean = None if grad_avg is None else spelling.average(grad_avg, g, alpha)
    denominator, root_back = _root(v if mean is None else v - mean * mean, eps, eps_inside)
    before, after = (1, lr) if momentum and not lr_in_buffer else (lr, 1)
    change = spelling.quotient(before, g, denominator)
    buffer: Array = momentum * momentum_buffer + change if momentum_buffer is not None and momentum else momentum_buffer

    def pullback(cotangents: tuple[Array, ...]) -> tuple[Array | None, ...]:
        dx, dv, dbuffer, dmean = cotangents
        dchange = dbuffer - after * dx if momentum else -dx
        (dspread,) = root_back(-dchange * change / denominator)
        dv = dv + dspread
        dg = before * dchange / denominator + (1 - alpha) * 2 * g * dv
        if mean is not None:
            dmean = dmean - 2 * mean * dspread
            dg = dg + (1 - alpha) * dmean
        dbuffer = momentum * dchange if momentum else dbuffer
        return *decay_back(dx, dg), alpha * dv, dbuffer, alpha * dmean  # type: ignore[call-arg]

    return (start - (after * buffer if momentum else change), v, _or_empty(buffer, x), _or_empty(mean, x)), pullback


@op
def rmsprop_step(
    x: Array,
    grad: Array,
    square_avg: Array,
    momentum_buffer: Array | None = None,
    grad_avg: Array | None = None,
    lr: float = 0.01,
    alpha: float = 0.99,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    momentum: float = 0.0,
    maximize: bool = False,
    eps_inside: bool = False,
    decoupled_weight_decay: bool = False,
    lr_in_buffer: bool = False,
) -> Result:
    """v ← αv + (1 - α)g², and x ← x - lr · g / (√v + eps), or with `eps_inside` over √(v + eps).

    If `grad_avg` is given, it is the same average of g, and its square is taken from v under the root. Momentum acts
    on the quotient as it does on the gradient in `sgd_step`.
    """
    rates = lr, alpha, eps, weight_decay, momentum, maximize, eps_inside, decoupled_weight_decay, lr_in_buffer
    return rmsprop(PLAIN, x, grad, square_avg, momentum_buffer, grad_avg, *rates)


def adagrad(
    spelling: StepForms,
    x: Array,
    grad: Array,
    state_sum: Array,
    step: int,
    lr: float,
    lr_decay: float,
    eps: float,
    weight_decay: float,
    maximize: bool,
    eps_inside: bool,
    decoupled_weight_decay: bool,
) -> Result:
    """`adagrad_step`, in this spelling."""
    require(step >= 1, f"step counts from 1, so it cannot be {step}")
    (start, g), decay_back = _decayed(x, grad, lr, weight_decay, decoupled_weight_decay, maximize, state_sum=state_sum)
    total, rate = state_sum + g * g, lr / (1 + (step - 1) * lr_decay)
    denominator, root_back = _root(total, eps, eps_inside)
    change = spelling.quotient(rate, g, denominator)

    def pullback(cotangents: tuple[Array, Array]) -> tuple[Array, ...]:
        dx, dtotal = cotangents
        dtotal = dtotal + root_back(dx * change / denominator)[0]
        return *decay_back(dx, 2 * g * dtotal - dx * rate / denominator), dtotal  # type: ignore[call-arg]

    return (start - change, total), pullback


@op
def adagrad_step(
    x: Array,
    grad: Array,
    state_sum: Array,
    step: int = 1,
    lr: float = 0.01,
    lr_decay: float = 0.0,
    eps: float = 1e-10,
    weight_decay: float = 0.0,
    maximize: bool = False,
    eps_inside: bool = False,
    decoupled_weight_decay: bool = False,
) -> Result:
    """s ← s + g², and x ← x - r · g / (√s + eps), or with `eps_inside` over √(s + eps).

    The rate r is lr / (1 + (step - 1) lr_decay).
    """
    rates = step, lr, lr_decay, eps, weight_decay
    return adagrad(PLAIN, x, grad, state_sum, *rates, maximize, eps_inside, decoupled_weight_decay)
