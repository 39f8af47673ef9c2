"""What a target's name means: `ADAPTER[:DEVICE][:MODE]`, or a configured name in place of the adapter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.builtin import ALIASES, KERNEL_SETS
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.errors import UsageError, unknown
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.run import TargetRecord

DEVICES = ("cpu", "cuda", "mps")
MODES = ("eager", "compiled", "graph", "dynamic")


def devices_of(adapter: Adapter) -> tuple[str, ...]:
    """The kinds that a target of it may name."""
    return tuple(dict.fromkeys((*DEVICES, *adapter.devices)))


def built_in(name: str) -> TargetRecord | None:
    """An adapter or a set of kernels, on its usual device and in its usual mode."""
    name = ALIASES.get(name, name)
    base, env = KERNEL_SETS.get(name, (name, {}))
    if (adapter := ADAPTERS.get(base)) is None:
        return None
    return TargetRecord(name, adapter.name, adapter.devices[0], adapter.modes[0], env=env)


def parse_target(
    text: str, what: str = "target", configured: Mapping[str, TargetRecord] | None = None, hint: str = ""
) -> TargetRecord:
    """Whether the device is there is for the framework to say."""
    name, *parts = text.strip().lower().split(":")
    configured = configured or {}
    usual = configured.get(ALIASES.get(name, name)) or built_in(name)
    if usual is None:
        raise unknown(what, name, [*configured, *ADAPTERS, *KERNEL_SETS], hint)
    adapter = ADAPTERS[usual.adapter]
    for part in parts:
        if part not in devices_of(adapter) + MODES:
            raise unknown("device or mode", part, devices_of(adapter) + MODES)
    devices, modes = [p for p in parts if p not in MODES], [p for p in parts if p in MODES]
    if len(devices) > 1 or len(modes) > 1:
        raise UsageError(f"a target is ADAPTER[:DEVICE][:MODE], with one of each, not {text!r}")
    device, mode = [*devices, usual.device][0], [*modes, usual.mode][0]
    if mode not in adapter.modes:
        raise UsageError(f"the {adapter.name} adapter has no mode {mode!r}; it has {', '.join(adapter.modes)}")
    if usual.name in KERNEL_SETS and device != "cpu":
        raise UsageError(f"{name} is a set of CPU kernels, so its device is cpu")
    unusual = [part for part in (device, mode) if part not in (usual.device, usual.mode)]
    return replace(usual, name=":".join([usual.name, *unusual]), device=device, mode=mode)


def baselines(record: TargetRecord) -> dict[Cause, TargetRecord]:
    """The targets that are plainer in one respect. Those of a configured target keep its interpreter and `env`."""
    name, *parts = record.name.split(":")
    usual = built_in(name)
    if usual is None or record.python or record.julia or record.env != usual.env:
        # What the name leaves unsaid is what the configuration gave it.
        device, mode = "" if record.device in parts else record.device, "" if record.mode in parts else record.mode
        usual = TargetRecord(
            name, record.adapter, device, mode, env=record.env, python=record.python, julia=record.julia
        )
    plainer = {}
    if record.mode != "eager":
        plainer[Cause.MODE] = parse_target(f"{name}:{record.device}:eager", configured={name: usual})
    if record.device != "cpu":
        plainer[Cause.DEVICE] = parse_target(f"{name}:cpu:{record.mode}", configured={name: usual})
    if usual == built_in(name) and usual.env:
        plainer[Cause.KERNELS] = parse_target(f"{record.adapter}:{record.device}:{record.mode}")
    return plainer
