"""Optimisers in Keras. Their weight decay is always decoupled."""

from typing import Any

import keras

from ..binding import binding, require


def parameter_of(x: Any) -> Any:
    symbolic = keras.backend.is_keras_tensor(x) or hasattr(x, "graph")
    require(not symbolic, "an optimiser needs variables, which a call that tf.function traces cannot make")
    variable = keras.Variable("zeros", shape=tuple(x.shape), dtype=keras.ops.dtype(x), name="x")
    variable.assign(x)
    return variable


def stepped(optimizer: Any, parameter: Any, grad: Any, count: int, state: dict[str, Any]) -> tuple[Any, ...]:
    """The parameter and its state after one step. State that the optimiser does not keep stays as it is."""
    optimizer.build([parameter])
    optimizer.iterations.assign(count)
    kept = {variable.name.removeprefix("x_"): variable for variable in optimizer.variables[2:]}
    for name, variable in kept.items():
        variable.assign(state[name])
    optimizer.apply([grad], [parameter])
    after = [kept.get(name, keras.ops.zeros(0, parameter.dtype) if x is None else x) for name, x in state.items()]
    return tuple(keras.ops.stop_gradient(keras.ops.convert_to_tensor(x)) for x in (parameter, *after))


@binding(
    "sgd_step",
    api="keras.optimizers.SGD",
    defaults={"lr": 0.01, "decoupled_weight_decay": True, "lr_in_buffer": True},
    note="the buffer has the other sign",
    precision="float32",  # in which it keeps the learning rate by default
)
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
) -> Any:
    require((decoupled_weight_decay or not weight_decay) and not maximize, "decay is decoupled; there is no maximize")
    require(not momentum or (lr_in_buffer and not dampening), "momentum comes after the rate, and is not dampened")
    parameter = parameter_of(x)
    optimizer = keras.optimizers.SGD(lr, momentum=momentum, nesterov=nesterov, weight_decay=weight_decay or None)
    y, velocity = stepped(optimizer, parameter, grad, 0, {"momentum": -momentum_buffer})
    return y, -velocity


@binding(
    "adam_step",
    api="keras.optimizers.Adam",
    defaults={"eps": 1e-7, "correction": "rate", "decoupled_weight_decay": True},
    settings={"kind": "Adam"},
    precision="float32",
)
@binding(
    "adamw_step",
    api="keras.optimizers.AdamW",
    defaults={"eps": 1e-7, "correction": "rate", "weight_decay": 0.004},
    settings={"kind": "AdamW", "decoupled_weight_decay": True},
    precision="float32",
)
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
    kind: str,
) -> Any:
    require((decoupled_weight_decay or not weight_decay) and not maximize, "decay is decoupled; there is no maximize")
    require(correction == "rate" and not eps_root, "eps is added to the root of the uncorrected moment")
    parameter = parameter_of(x)
    optimizer = getattr(keras.optimizers, kind)(
        lr, beta_1=beta1, beta_2=beta2, epsilon=eps, amsgrad=max_exp_avg_sq is not None, weight_decay=weight_decay
    )
    state = {"momentum": exp_avg, "velocity": exp_avg_sq, "velocity_hat": max_exp_avg_sq}
    y, m, v, largest = stepped(optimizer, parameter, grad, step - 1, state)
    return y, m, v, largest


@binding(
    "rmsprop_step",
    api="keras.optimizers.RMSprop",
    defaults={
        "lr": 1e-3,
        "alpha": 0.9,
        "eps": 1e-7,
        "eps_inside": True,
        "decoupled_weight_decay": True,
        "lr_in_buffer": True,
    },
    precision="float32",
)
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
    require((decoupled_weight_decay or not weight_decay) and not maximize, "decay is decoupled; there is no maximize")
    require(eps_inside and (lr_in_buffer or not momentum), "eps is under the root, and momentum comes after the rate")
    parameter = parameter_of(x)
    optimizer = keras.optimizers.RMSprop(
        lr, rho=alpha, momentum=momentum, epsilon=eps, centered=grad_avg is not None, weight_decay=weight_decay or None
    )
    state = {"velocity": square_avg, "momentum": momentum_buffer, "average_gradient": grad_avg}
    y, v, buffer, mean = stepped(optimizer, parameter, grad, 0, state)
    return y, v, buffer, mean


@binding(
    "adagrad_step",
    api="keras.optimizers.Adagrad",
    defaults={"lr": 1e-3, "eps": 1e-7, "eps_inside": True, "decoupled_weight_decay": True},
    note="the sum starts at 0.1",
    precision="float32",
)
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
    require((decoupled_weight_decay or not weight_decay) and not maximize, "decay is decoupled; there is no maximize")
    require(eps_inside and not lr_decay, "eps is under the root, and the rate does not decay")
    parameter = parameter_of(x)
    optimizer = keras.optimizers.Adagrad(lr, epsilon=eps, weight_decay=weight_decay or None)
    y, total = stepped(optimizer, parameter, grad, 0, {"accumulator": state_sum})
    return y, total
