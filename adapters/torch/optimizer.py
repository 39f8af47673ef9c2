"""Optimisers in torch. Each has a loop over single tensors, a foreach route and mostly a fused one."""

from typing import Any

import torch

from ..binding import binding, require


def stepped(optimizer: Any, grad: Any, count: int, state: dict[str, Any]) -> tuple[Any, ...]:
    """The parameter and its state after one step, which is done in place by design."""
    (parameter,) = optimizer.param_groups[0]["params"]
    parameter.grad = grad
    kept = {name: torch.empty_like(parameter).copy_(x) for name, x in state.items() if x is not None}
    device = parameter.device if optimizer.defaults.get("fused") else "cpu"
    optimizer.state[parameter] = {"step": torch.tensor(float(count), device=device), **kept}
    optimizer.step()
    return parameter, *(kept.get(name, parameter.new_empty(0)) for name in state)


@binding("sgd_step", api="torch.optim.SGD", settings={"foreach": False, "fused": None})
@binding("sgd_step", api="torch.optim.SGD(foreach=True)", settings={"foreach": True, "fused": None})
@binding("sgd_step", api="torch.optim.SGD(fused=True)", settings={"foreach": None, "fused": True})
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
    maximize: bool,
    decoupled_weight_decay: bool,
    lr_in_buffer: bool,
    foreach: bool | None,
    fused: bool | None,
) -> Any:
    require(not decoupled_weight_decay and not lr_in_buffer, "decay joins the gradient, and lr is applied last")
    optimizer = torch.optim.SGD(
        [x.clone()],
        lr=lr,
        momentum=momentum,
        dampening=dampening,
        weight_decay=weight_decay,
        nesterov=nesterov,
        maximize=maximize,
        foreach=foreach,
        fused=fused,
    )
    y, buffer = stepped(optimizer, grad, 0, {"momentum_buffer": momentum_buffer})
    return y, buffer


@binding("adam_step", api="torch.optim.Adam", settings={"foreach": False, "fused": None})
@binding("adam_step", api="torch.optim.Adam(foreach=True)", settings={"foreach": True, "fused": None})
@binding("adam_step", api="torch.optim.Adam(fused=True)", settings={"foreach": None, "fused": True})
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
    foreach: bool | None,
    fused: bool | None,
) -> Any:
    require(correction == "moments" and not eps_root, "eps is added to the root of the corrected moment")
    optimizer = torch.optim.Adam(
        [x.clone()],
        lr=lr,
        betas=(beta1, beta2),
        eps=eps,
        weight_decay=weight_decay,
        amsgrad=max_exp_avg_sq is not None,
        maximize=maximize,
        decoupled_weight_decay=decoupled_weight_decay,
        foreach=foreach,
        fused=fused,
    )
    state = {"exp_avg": exp_avg, "exp_avg_sq": exp_avg_sq, "max_exp_avg_sq": max_exp_avg_sq}
    y, m, v, largest = stepped(optimizer, grad, step - 1, state)
    return y, m, v, largest


@binding("adamw_step", api="torch.optim.AdamW", settings={"foreach": False, "fused": None})
@binding("adamw_step", api="torch.optim.AdamW(foreach=True)", settings={"foreach": True, "fused": None})
@binding("adamw_step", api="torch.optim.AdamW(fused=True)", settings={"foreach": None, "fused": True})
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
    foreach: bool | None,
    fused: bool | None,
) -> Any:
    require(correction == "moments" and not eps_root, "eps is added to the root of the corrected moment")
    optimizer = torch.optim.AdamW(
        [x.clone()],
        lr=lr,
        betas=(beta1, beta2),
        eps=eps,
        weight_decay=weight_decay,
        amsgrad=max_exp_avg_sq is not None,
        maximize=maximize,
        foreach=foreach,
        fused=fused,
    )
    state = {"exp_avg": exp_avg, "exp_avg_sq": exp_avg_sq, "max_exp_avg_sq": max_exp_avg_sq}
    y, m, v, largest = stepped(optimizer, grad, step - 1, state)
    return y, m, v, largest


@binding("rmsprop_step", api="torch.optim.RMSprop", settings={"foreach": False})
@binding("rmsprop_step", api="torch.optim.RMSprop(foreach=True)", settings={"foreach": True})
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
    foreach: bool,
) -> Any:
    require(not eps_inside, "eps is added to the root")
    require(not decoupled_weight_decay and not lr_in_buffer, "decay joins the gradient, and lr is applied last")
    optimizer = torch.optim.RMSprop(
        [x.clone()],
        lr=lr,
        alpha=alpha,
        eps=eps,
        weight_decay=weight_decay,
        momentum=momentum,
        centered=grad_avg is not None,
        maximize=maximize,
        foreach=foreach,
    )
    state = {"square_avg": square_avg, "momentum_buffer": momentum_buffer, "grad_avg": grad_avg}
    y, v, buffer, mean = stepped(optimizer, grad, 0, state)
    return y, v, buffer, mean


@binding("adagrad_step", api="torch.optim.Adagrad", settings={"foreach": False, "fused": None})
@binding("adagrad_step", api="torch.optim.Adagrad(foreach=True)", settings={"foreach": True, "fused": None})
@binding("adagrad_step", api="torch.optim.Adagrad(fused=True)", settings={"foreach": None, "fused": True})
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
    foreach: bool | None,
    fused: bool | None,
) -> Any:
    require(not eps_inside, "eps is added to the root")
    require(not decoupled_weight_decay, "decay joins the gradient")
    optimizer = torch.optim.Adagrad(
        [x.clone()],
        lr=lr,
        lr_decay=lr_decay,
        weight_decay=weight_decay,
        eps=eps,
        maximize=maximize,
        foreach=foreach,
        fused=fused,
    )
    y, total = stepped(optimizer, grad, step - 1, {"sum": state_sum})
    return y, total
