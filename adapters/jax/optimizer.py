"""Optimisers in optax."""

from typing import Any

import jax.numpy as jnp
import optax

from ..binding import binding, require, unbound

unbound("adam_step", api="optax.amsgrad", reason="it keeps the largest corrected moment, which is another state")


def stepped(optimizer: Any, x: Any, grad: Any, count: int, state: dict[str, Any]) -> tuple[Any, ...]:
    """The parameter and its state after one step. State that the optimiser does not keep stays as it is."""
    old = optimizer.init(x)
    given = {"count": jnp.asarray(count, "int32"), **state}
    kept = {name: value for name, value in given.items() if optax.tree.get(old, name) is not None}
    updates, new = optimizer.update(grad, optax.tree.set(old, **kept) if kept else old, x)
    after = (optax.tree.get(new, name, jnp.zeros(0, x.dtype) if own is None else own) for name, own in state.items())
    return optax.apply_updates(x, updates), *after


def normal(x: Any, *epsilons: float) -> bool:
    return not any(0 < eps < float(jnp.finfo(x.dtype).tiny) for eps in epsilons)


@binding("sgd_step", api="optax.sgd")
def sgd_step(
    x: Any, grad: Any, momentum_buffer: Any, *, lr: float, momentum: float, nesterov: bool, **others: Any
) -> Any:
    require(not any(others.values()), "it has only a rate and momentum")
    optimizer = optax.sgd(lr, momentum=momentum or None, nesterov=nesterov)
    y, buffer = stepped(optimizer, x, grad, 0, {"trace": momentum_buffer})
    return y, buffer


@binding("adam_step", api="optax.adam")
def adam_step(
    x: Any,
    grad: Any,
    exp_avg: Any,
    exp_avg_sq: Any,
    max_exp_avg_sq: Any,
    *,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    maximize: bool,
    correction: str,
    eps_root: float,
    decoupled_weight_decay: bool,
) -> Any:
    require(max_exp_avg_sq is None and not weight_decay and not maximize, "it has no AMSGrad, decay or maximize")
    require(correction == "moments", "it corrects the moments")
    require(normal(x, eps, eps_root), "eps must not be subnormal")
    optimizer = optax.adam(lr, b1=beta1, b2=beta2, eps=eps, eps_root=eps_root)
    y, m, v = stepped(optimizer, x, grad, step - 1, {"mu": exp_avg, "nu": exp_avg_sq})
    return y, m, v, jnp.zeros(0, x.dtype)


@binding("adamw_step", api="optax.adamw", defaults={"weight_decay": 1e-4})
def adamw_step(
    x: Any,
    grad: Any,
    exp_avg: Any,
    exp_avg_sq: Any,
    max_exp_avg_sq: Any,
    *,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    maximize: bool,
    correction: str,
    eps_root: float,
) -> Any:
    require(max_exp_avg_sq is None and not maximize, "it has no AMSGrad or maximize")
    require(correction == "moments", "it corrects the moments")
    require(normal(x, eps, eps_root), "eps must not be subnormal")
    optimizer = optax.adamw(lr, b1=beta1, b2=beta2, eps=eps, eps_root=eps_root, weight_decay=weight_decay)
    y, m, v = stepped(optimizer, x, grad, step - 1, {"mu": exp_avg, "nu": exp_avg_sq})
    return y, m, v, jnp.zeros(0, x.dtype)


@binding("rmsprop_step", api="optax.rmsprop", defaults={"alpha": 0.9, "eps_inside": True, "lr_in_buffer": True})
def rmsprop_step(
    x: Any,
    grad: Any,
    square_avg: Any,
    momentum_buffer: Any,
    grad_avg: Any,
    *,
    lr: float,
    alpha: float,
    eps: float,
    weight_decay: float,
    momentum: float,
    maximize: bool,
    eps_inside: bool,
    decoupled_weight_decay: bool,
    lr_in_buffer: bool,
) -> Any:
    require(not weight_decay and not maximize, "it has no decay or maximize")
    require(lr_in_buffer or not momentum, "momentum comes after the rate")
    require(normal(x, eps), "eps must not be subnormal")
    centered = grad_avg is not None
    optimizer = optax.rmsprop(
        lr, decay=alpha, eps=eps, eps_in_sqrt=eps_inside, centered=centered, momentum=momentum or None
    )
    trace = None if momentum_buffer is None else -momentum_buffer  # it holds the update, which is added
    y, v, new_trace, mean = stepped(optimizer, x, grad, 0, {"nu": square_avg, "trace": trace, "mu": grad_avg})
    return y, v, -new_trace, mean


@binding("adagrad_step", api="optax.adagrad", defaults={"eps": 1e-7, "eps_inside": True}, note="the sum starts at 0.1")
def adagrad_step(
    x: Any,
    grad: Any,
    state_sum: Any,
    *,
    step: int,
    lr: float,
    lr_decay: float,
    eps: float,
    weight_decay: float,
    maximize: bool,
    eps_inside: bool,
    decoupled_weight_decay: bool,
) -> Any:
    require(not (lr_decay or weight_decay or maximize), "it has no decay or maximize")
    require(eps_inside, "eps is under the root")
    require(normal(x, eps), "eps must not be subnormal")
    y, total = stepped(optax.adagrad(lr, eps=eps), x, grad, 0, {"sum_of_squares": state_sum})
    return y, total
