"""Optimisers in MLX. Their learning rate is a float32 array."""

from typing import Any

import mlx.core as mx
import mlx.optimizers as optim

from ..binding import binding, require


def stepped(optimizer: Any, x: Any, grad: Any, count: int, state: dict[str, Any]) -> tuple[Any, ...]:
    """The parameter and its state after one step."""
    optimizer.init({"x": x})
    optimizer.state.update(step=mx.array(count, mx.uint64), x=dict(state))
    y = optimizer.apply_gradients({"x": grad}, {"x": x})["x"]
    return y, *(optimizer.state["x"][name] for name in state)


@binding("sgd_step", api="mlx.optimizers.SGD", precision="float32")
def sgd_step(
    x: Any,
    grad: Any,
    momentum_buffer: Any,
    *,
    lr: float,
    momentum: float,
    dampening: float,
    weight_decay: float,
    nesterov: bool,
    **others: bool,
) -> Any:
    require(not any(others.values()), "decay joins the gradient, lr is applied last, and there is no maximize")
    optimizer = optim.SGD(lr, momentum=momentum, weight_decay=weight_decay, dampening=dampening, nesterov=nesterov)
    y, buffer = stepped(optimizer, x, grad, 0, {"v": momentum_buffer})
    return y, buffer


@binding("adam_step", api="mlx.optimizers.Adam", defaults={"correction": "none"}, precision="float32")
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
    correction: str,
    **others: Any,
) -> Any:
    require(max_exp_avg_sq is None and not any(others.values()), "it has no AMSGrad, decay, maximize or eps_root")
    require(correction != "rate", "it corrects the moments or nothing")
    optimizer = optim.Adam(lr, betas=[beta1, beta2], eps=eps, bias_correction=correction == "moments")
    y, m, v = stepped(optimizer, x, grad, step - 1, {"m": exp_avg, "v": exp_avg_sq})
    return y, m, v, mx.zeros(0, x.dtype)


@binding("adamw_step", api="mlx.optimizers.AdamW", defaults={"correction": "none"}, precision="float32")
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
    correction: str,
    **others: Any,
) -> Any:
    require(max_exp_avg_sq is None and not any(others.values()), "it has no AMSGrad, maximize or eps_root")
    require(correction != "rate", "it corrects the moments or nothing")
    optimizer = optim.AdamW(
        lr, betas=[beta1, beta2], eps=eps, weight_decay=weight_decay, bias_correction=correction == "moments"
    )
    y, m, v = stepped(optimizer, x, grad, step - 1, {"m": exp_avg, "v": exp_avg_sq})
    return y, m, v, mx.zeros(0, x.dtype)


@binding("rmsprop_step", api="mlx.optimizers.RMSprop", precision="float32")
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
    **others: Any,
) -> Any:
    require(momentum_buffer is None and grad_avg is None, "it has no momentum, and is not centred")
    require(not any(others.values()), "it has no decay or maximize, and eps is added to the root")
    y, v = stepped(optim.RMSprop(lr, alpha=alpha, eps=eps), x, grad, 0, {"v": square_avg})
    return y, v, mx.zeros(0, x.dtype), mx.zeros(0, x.dtype)


@binding("adagrad_step", api="mlx.optimizers.Adagrad", defaults={"eps": 1e-8}, precision="float32")
def adagrad_step(x: Any, grad: Any, state_sum: Any, *, step: int, lr: float, eps: float, **others: Any) -> Any:
    require(not any(others.values()), "it has no decay or maximize, and eps is added to the root")
    y, total = stepped(optim.Adagrad(lr, eps=eps), x, grad, 0, {"v": state_sum})
    return y, total
