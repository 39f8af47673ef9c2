"""A stand-in for CuPy that computes with NumPy, offers only what the real CuPy offers, and refuses what it refuses.

Names and signatures come from the installed CuPy, which imports without a GPU. The other rules follow its source.
It is stricter in two ways: no function but asarray takes a NumPy array, and an index out of range is an error.
"""

import functools
import inspect
import re
from types import ModuleType, SimpleNamespace

import cupy
import cupyx.scipy.special
import numpy as np
import scipy.special

# CuPy calls methods of the arguments with these names, so a Python number or a list will not do.
ARRAYS = {"a", "A", "ar", "ary", "array", "condition", "m", "tup"}
UPLOADS = {"asarray", "asanyarray"}
UFUNC_KEYWORDS = {"out", "dtype", "casting"}
ATOMIC = "ilqILQefd"  # the dtypes that ufunc.at takes


class Refused(TypeError):
    """The real CuPy would raise, or give a result that differs from run to run."""


def require(condition, problem):
    if not condition:
        raise Refused(problem)


class Array(np.lib.mixins.NDArrayOperatorsMixin):
    """Like cupy.ndarray it is no NumPy array, has no __index__, and never decays into a scalar."""

    def __init__(self, data):
        self._data = np.asarray(data)
        require(self._data.dtype.char in "?bBhHiIlLqQefdFD", f"CuPy has no {self._data.dtype}")

    def get(self):
        return self._data.copy()

    def __array__(self, *_, **__):
        raise Refused("an array would silently leave the device")

    def __array_function__(self, function, types, args, kwargs):
        raise Refused(f"numpy.{function.__name__} is called, and not that of the array's namespace")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        require(method == "__call__", f"numpy.{ufunc.__name__}.{method} is called on a device array")
        return Ufunc(ufunc)(*inputs, **kwargs)

    def __getattr__(self, name):
        require(hasattr(cupy.ndarray, name), f"cupy.ndarray has no {name}")
        found = getattr(self._data, name)
        return checked(name, found, method_signature(name)) if callable(found) else up(found)

    def __getitem__(self, index):
        return Array(self._data[down(index)])

    def __setitem__(self, index, values):
        places = np.arange(self.size).reshape(self.shape)[down(index)]
        require(np.unique(places).size == places.size, "which of two writes to one element wins is undefined")
        self._data[down(index)] = operand(values)

    def __len__(self):
        return len(self._data)

    def __bool__(self):
        return bool(self._data)

    def __int__(self):
        return int(self._data)

    def __float__(self):
        return float(self._data)


class Ufunc:
    def __init__(self, ufunc):
        self.ufunc = ufunc

    def __call__(self, *inputs, **kwargs):
        require(kwargs.keys() <= UFUNC_KEYWORDS, f"CuPy's ufuncs take no {kwargs.keys() - UFUNC_KEYWORDS}")
        return up(self.ufunc(*map(operand, inputs), **{name: down(x) for name, x in kwargs.items()}))

    def at(self, total, index, values):
        require(self.ufunc in (np.add, np.maximum, np.minimum), f"CuPy has no {self.ufunc.__name__}.at")
        require(isinstance(total, Array) and total.dtype.char in ATOMIC, "at needs a device array of 32 or 64 bits")
        self.ufunc.at(down(total), down(index), operand(values))


def up(result):
    if isinstance(result, tuple | list):
        return type(result)(map(up, result))
    return Array(result) if isinstance(result, np.ndarray | np.generic) else result


def down(argument):
    require(not isinstance(argument, np.ndarray | np.longdouble), "a NumPy array or a long double meets CuPy")
    if isinstance(argument, tuple | list):
        return type(argument)(map(down, argument))
    return argument._data if isinstance(argument, Array) else argument


def operand(x):
    require(isinstance(x, Array | int | float | np.generic), f"a kernel takes no {type(x).__name__}")
    return down(x)


@functools.cache
def method_signature(name):
    """Compiled methods give theirs in the docstring's first line, with C types before some names."""
    parameters = re.search(r"\(self,? ?(.*)\)", getattr(cupy.ndarray, name).__doc__.partition("\n")[0])[1]
    return inspect.signature(eval(f"lambda {re.sub(r'[A-Za-z_]+ (?=[a-z])', '', parameters)}: None"))


def checked(name, function, signature):
    def call(*args, **kwargs):
        try:
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise Refused(f"CuPy's {name}: {error}") from None
        if name in UPLOADS:
            return Array(function(*(x._data if isinstance(x, Array) else x for x in args), **kwargs))
        for parameter, given in arguments.items():
            if parameter in ARRAYS or (name, parameter) == ("take_along_axis", "indices"):
                arrays = given if parameter == "tup" else [given]
                require(all(isinstance(x, Array) for x in arrays), f"{name} needs a device array as {parameter}")
            require(parameter not in ("shape", "axis", "reps") or not _on_device(given), f"{parameter} is on a device")
            require(parameter != "kind" or given in (None, "stable"), "CuPy has only the stable sort")
            if name in ("where", "clip") and given is not None:
                operand(given)
        return up(function(*down(args), **{key: down(x) for key, x in kwargs.items()}))

    return call


def _on_device(x):
    return any(map(_on_device, x)) if isinstance(x, tuple | list) else isinstance(x, Array)


class Namespace(ModuleType):
    def __init__(self, real, host):
        super().__init__(real.__name__)
        self.real, self.host, self.__spec__ = real, host, real.__spec__

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        require(hasattr(self.real, name), f"{self.__name__} has no {name}")
        real, found = getattr(self.real, name), getattr(self.host, name)
        if isinstance(real, cupy.ufunc):
            found = Ufunc(found)
        elif inspect.isfunction(real):
            found = checked(name, found, inspect.signature(real))
        setattr(self, name, found)
        return found


strict = Namespace(cupy, np)
strict.ndarray = Array
strict.cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 1))
MODULES = {"cupy": strict, "cupyx.scipy.special": Namespace(cupyx.scipy.special, scipy.special)}
