"""How a bug-report script makes a call in torch. It mirrors the driver, and does not import torch."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace

from ..call import Call, Tensor
from ..drivers import curvature
from ..drivers.memory import memory, plain_strides
from ..drivers.other_sizes import at_sizes
from ..drivers.ways import BACKWARD_TWICE, FORMS, INPLACE_OUTPUT, NO_GRAD, OUT, with_out
from ..scripts.excerpt import Excerpt
from ..scripts.wanted import RETRACE, Wanted
from .forms import in_form
from .terms import FAKE, META, ONEDNN, aliases, fit_for_tangents

IMPORTS = {
    "torch": "import torch",
    "forward_ad": "from torch.autograd import forward_ad",
    "FakeTensorMode": "from torch._subclasses.fake_tensor import FakeTensorMode",
}
VMAP = 'torch.func.vmap(one, {axes}, {stacking}, randomness="same")({tensors})'
VJP, CAST = "torch.func.vjp", "to"
GRAPHS = 'torch._dynamo.utils.counters["stats"]["unique_graphs"]'


def lines(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    """See `layerdiff.adapters.scripts.script.call_source`."""
    if call.kind_of_way in FORMS:
        call, binding = with_out(call), _in_form(call, binding)
        out = call.tensors[OUT]
        assert out is not None
        yield f"{OUT} = np.full({out.values.shape}, np.nan)"
    script = _Script(fit_for_tangents(call), wanted, binding)
    yield from script.settings()
    if wanted.probe == RETRACE:
        yield from script.retrace()
    elif wanted.probe:
        mode = "FakeTensorMode(allow_non_fake_inputs=True)" if wanted.probe == FAKE else ""
        yield from _within(mode, script.passes())
        yield f"got_dtype, got_shape, got_weak = {_dtype(script.result)}, tuple({script.result}.shape), False"
    elif wanted.stage == "second_order" and call.derivative == curvature.FORWARD_OVER_FORWARD:
        yield from script.forward_twice()
    else:
        yield from script.passes()
        result, host = script.result, ".cpu()" if script.device else ""
        yield f"got, got_dtype = {result}.detach(){host}.double().numpy(), {_dtype(result)}"
        if script.device or call.placement != "first":
            yield f"got_place = str({result}.device)"


def _in_form(call: Call, binding: Excerpt) -> Excerpt:
    *before, last = ast.parse("\n".join(binding.lines)).body
    assert isinstance(last, ast.Assign)
    lines = "\n".join([*map(ast.unparse, before), *in_form(last.value, call, binding.outputs[0])])
    return replace(binding, lines=tuple(lines.splitlines()))


@dataclass(frozen=True)
class _Script:
    call: Call
    wanted: Wanted
    binding: Excerpt

    @property
    def hollow(self) -> bool:
        return self.wanted.probe in (FAKE, META)

    @property
    def compiled(self) -> bool:
        return self.wanted.mode != "eager" and not self.hollow

    @property
    def dynamic(self) -> bool:
        return self.wanted.mode == "dynamic"

    @property
    def device(self) -> str:
        """As source, or nothing for the CPU."""
        kind = "meta" if self.wanted.probe == META else self.wanted.device
        if kind == "cuda" and self.call.placement != "first":
            return "torch.cuda.device_count() - 1"
        return "" if kind == "cpu" else f'"{kind}"'

    @property
    def present(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.call.tensors.items() if tensor}

    @property
    def leaves(self) -> list[str]:
        return [name for name, x in self.present.items() if name in self.call.differentiate and "float" in x.dtype]

    @property
    def moved(self) -> list[str]:
        """The tensors that have a tangent."""
        higher = self.wanted.stage in ("jvp", "second_order")
        return [name for name in self.leaves if higher and name in self.call.tangents]

    @property
    def result(self) -> str:
        stage, item = self.wanted.stage, self.wanted.item
        if stage in ("jvp", "second_order"):
            return "tangent" if stage == "jvp" else "second"
        return f"{item}.grad" if isinstance(item, str) else self.binding.outputs[item]

    def settings(self) -> Iterator[str]:
        if self.wanted.env.get(ONEDNN) == "0":
            yield "torch.backends.mkldnn.enabled = False"
        if self.wanted.device == "cuda":
            yield "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False"
            dtypes = {self.call.compute, *(x.dtype for x in self.call.tensors.values() if x)}
            for short in (short for dtype, short in (("float16", "fp16"), ("bfloat16", "bf16")) if dtype in dtypes):
                yield f"torch.backends.cuda.matmul.allow_{short}_reduced_precision_reduction = False"
        if self.compiled and self.dynamic:
            yield "torch._dynamo.config.specialize_int = torch._dynamo.config.specialize_float = True"
        if self.compiled and self.call.compute and self.leaves:
            yield "from torch._functorch import config"
            yield 'if hasattr(config, "backward_pass_autocast"):\n    config.backward_pass_autocast = "off"'

    def passes(self) -> Iterator[str]:
        stage = self.wanted.stage
        yield from self._earlier_inputs()
        yield from self._inputs()
        if stage == "jvp":
            yield from self._jvp()
        elif stage == "second_order":
            yield from self._second_order()
        else:
            yield from self._function() if self.compiled else ()
            forward = self._autocast([*self._earlier_call("f"), self._call()] if self.compiled else self.binding.lines)
            yield from _within("torch.no_grad()" if self.call.way == NO_GRAD else "", forward)
        if stage == "gradient":
            outputs, cotangents = yield from self._cotangents()
            if self.call.way == BACKWARD_TWICE:
                first = f"[{outputs}], [{', '.join(self.leaves)}], [dy.clone() for dy in [{cotangents}]]"
                yield f"torch.autograd.grad({first}, retain_graph=True, allow_unused=True)"
            elif self.call.way == INPLACE_OUTPUT:
                yield f"for output in [{outputs}]:"
                yield "    output.add_(100 * torch.arange(output.numel()).cos().view(output.shape).to(output))"
            yield (
                f"torch.autograd.backward([{outputs}], [{cotangents}])"
                if "," in outputs
                else f"{outputs}.backward({cotangents})"
            )

    def forward_twice(self) -> Iterator[str]:
        item, moved, tensors = str(self.wanted.item), ", ".join(self.moved), ", ".join(self.present)
        pulled = ", ".join(y for y, dy in zip(self.binding.outputs, self.call.cotangents, strict=True) if dy)
        units = ", ".join("unit" if name == item else f"torch.zeros_like({name})" for name in self.moved)
        copies = ", ".join(f"{name}.clone()" for name in self.present)
        yield from (*self._inputs(), f"\ndef f({tensors}):", *_indented([*self.binding.lines, f"return [{pulled}]"]))
        yield f"\ndef slopes({moved}):"
        tangents = ", ".join(f"t_{name}" for name in self.moved)
        yield f"    return torch.func.jvp(lambda {moved}: f({copies}), ({moved},), ({tangents},))[1]\n"
        twice = f"torch.func.jvp(slopes, ({moved},), ({units},))[1]"
        yield from curvature.source(
            self.call, item, f"torch.tensor(unit).to({item})", twice, "np.array(y.detach().double().tolist())"
        )

    def retrace(self) -> Iterator[str]:
        yield from (*self._inputs(), *self._function(), *self._autocast([self._call()]))
        yield from (f"graphs = {GRAPHS}", *self._autocast([self._call()]), f"retraced = {GRAPHS} > graphs")

    def _jvp(self) -> Iterator[str]:
        arguments = ", ".join([*self.present, *(f"t_{name}" for name in self.moved)])
        unpack = f"return tuple(forward_ad.unpack_dual({self.binding.outputs[int(self.wanted.item)]}))"
        body = _within("forward_ad.dual_level()", [*self._duals(), *self.binding.lines, unpack])
        yield from (f"\ndef jvp({arguments}):", *_indented(body), "")
        if self.compiled:
            yield f"jvp = torch.compile(jvp, dynamic={self.dynamic}, fullgraph=True)"
        yield from self._autocast([*self._earlier_call("jvp"), f"primal, tangent = jvp({arguments})"])
        yield "tangent = torch.zeros_like(primal) if tangent is None else tangent"

    def _second_order(self) -> Iterator[str]:
        item = self.wanted.item
        yield from self._function()
        if self.call.derivative == "forward_over_reverse":
            yield from _within("forward_ad.dual_level()", self._forward_over_reverse())
        else:
            yield from self._first_order(self.moved)
            yield f"pairs = zip(gradients, [{', '.join(f't_{name}' for name in self.moved)}])"
            yield "along = [(g, t) for g, t in pairs if g.requires_grad]"
            yield "gradients, tangents = [g for g, _ in along], [t for _, t in along]"
            yield f"second = torch.autograd.grad(gradients, {item}, tangents, allow_unused=True)[0] if along else None"
        yield f"second = torch.zeros_like({item}) if second is None else second"

    def _forward_over_reverse(self) -> Iterator[str]:
        yield from (*self._duals(), *self._first_order([str(self.wanted.item)]))
        yield "second = forward_ad.unpack_dual(gradients[0]).tangent"

    def _first_order(self, names: Iterable[str]) -> Iterator[str]:
        yield from self._autocast([self._call()])
        outputs, cotangents = yield from self._cotangents(".requires_grad_()")
        arguments = f"[{outputs}], [{', '.join(names)}], [{cotangents}]"
        yield f"gradients = torch.autograd.grad({arguments}, create_graph=True, materialize_grads=True)"

    def _inputs(self) -> Iterator[str]:
        # In the forward stage too: torch may choose another kernel when a gradient is required.
        leaves = () if self.compiled and self.wanted.stage == "jvp" else self.leaves
        for name, tensor in self.present.items():
            yield from self._conversion(
                name, tensor, f"torch.{tensor.dtype}", ".requires_grad_()" if name in leaves else ""
            )
        yield from (f"{name} = {other}" for name, other in aliases(self.call).items())
        for name in self.moved:
            yield from self._conversion(f"t_{name}", self.call.tangents[name], f"{name}.dtype")

    def _earlier_inputs(self) -> Iterator[str]:
        """Those at the sizes that the program is compiled for, in `earlier`."""
        if not (self.compiled and (shapes := self.wanted.compiled_at)):
            return
        names = [*self.present, *(f"t_{name}" for name in self.moved)]
        inputs = replace(self, call=at_sizes(self.call, shapes))._inputs()
        yield from (f"\ndef tensors({', '.join(names)}):", *_indented([*inputs, f"return [{', '.join(names)}]"]), "")
        pairs = zip(names, [*self.present, *self.moved], strict=True)
        arrays = (f"np.resize({name}, {shapes[like]})" if like in shapes else name for name, like in pairs)
        yield f"earlier = tensors({', '.join(arrays)})"

    def _earlier_call(self, function: str) -> list[str]:
        return [f"{function}(*earlier)  # it is compiled at other sizes"] if self.wanted.compiled_at else []

    def _cotangents(self, suffix: str = "") -> Generator[str, None, tuple[str, str]]:
        """Returns the names of the outputs that have one, and their own."""
        pulled = {f"dy{i}": (self.binding.outputs[i], dy) for i, dy in enumerate(self.call.cotangents) if dy}
        for name, (y, dy) in pulled.items():
            yield from self._conversion(name, dy, f"{y}.dtype", suffix)
        return ", ".join(y for y, _ in pulled.values()), ", ".join(pulled)

    def _duals(self) -> list[str]:
        return [f"{name} = forward_ad.make_dual({name}, t_{name})" for name in self.moved]

    def _function(self) -> Iterator[str]:
        decorator = f"@torch.compile(dynamic={self.dynamic})\n" if self.compiled else ""
        yield f"\n{decorator}def f({', '.join(self.present)}):"
        yield from (*_indented([*self.binding.lines, f"return {', '.join(self.binding.outputs)}"]), "")

    def _call(self) -> str:
        return f"{', '.join(self.binding.outputs)} = f({', '.join(self.present)})"

    def _autocast(self, body: Iterable[str]) -> list[str]:
        compute = self.call.compute
        return _within(compute and f'torch.autocast("{self.wanted.device}", torch.{compute})', body)

    def _conversion(self, name: str, tensor: Tensor, dtype: str, suffix: str = "") -> list[str]:
        made = f"empty({tensor.values.shape}" if self.hollow else f"tensor({name}"
        place = self.device and f", device={self.device}"
        *steps, last = f"{name} = torch.{made}, dtype={dtype}{place})", *_arrangement(name, tensor)
        return [*steps, last + suffix]


def _arrangement(name: str, tensor: Tensor) -> Iterator[str]:
    """The very strides, since torch chooses a kernel by those of an axis of length 1 too."""
    shape = tensor.values.shape
    if place := memory(shape, tensor.layout):
        junk = "torch.nan" if "float" in tensor.dtype else "1"
        view = f"{name}.new_full([{place.size}], {junk}).as_strided({place.shape}, {place.strides}, {place.offset})"
        filled = f"copy_({name})" if place.shape == shape else f"copy_({name}[:1]).expand({shape})"
        yield f"{name} = {view}.{filled}.detach()"
    elif not all(shape):
        yield f"{name} = {name}.as_strided({shape}, {plain_strides(shape)}).detach()"


def _within(context: str, body: Iterable[str]) -> list[str]:
    return [f"with {context}:", *_indented(body)] if context else list(body)


def _indented(body: Iterable[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in body]


def _dtype(name: str) -> str:
    return f'str({name}.dtype).removeprefix("torch.")'
