"""Optimise each kernel once, as a whole, with its own copy of every function that it calls.

Left alone, Numba optimises every called function and makes machine code for it, then copies it
into its caller and does both again, which is most of the time that compiling takes. It also leaves
the copies' symbols weak, so that the first copy that a process loads serves all callers. Copies
round differently, so the run that compiled would not give the same pixels as later ones.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite.binding import Linkage, Target, get_process_triple, parse_assembly
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_WRAPPER, _ENVIRONMENT, _OURS = "_ZN7cpython", "_ZN08NumbaEnv", "_ZN7stenope"


class _Library(JITCodeLibrary):
    """A function's code. Unless Python can call it, it is only kept for its callers to copy."""

    def _is_kernel(self) -> bool:
        return any(
            function.name.startswith(_WRAPPER) and function.linkage == Linkage.external
            for function in self._final_module.functions
        )

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            defined_by_us = function.blocks and function.name.startswith(_OURS)
            if defined_by_us and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")  # Huge functions are slow to optimise.
        super().add_ir_module(ir_module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if not self._is_kernel():
            return
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                # The loader would let even a private copy stand in for a weak one of its name.
                function.linkage, function.name = Linkage.internal, f"{function.name}.own"
        # Tuned for a recent processor, LLVM unrolls far more, which takes long and gains nothing.
        untuned = Target.from_triple(get_process_triple()).create_target_machine(
            features=self._codegen._tm_features
        )
        with _replaced(self._codegen, "_tm", untuned):
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_kernel():
            super()._finalize_final_module()
            return
        # Numba is about to store the address of the function's environment in this variable.
        variables = self._final_module.global_variables
        text = "\n".join(str(one) for one in variables if one.name.startswith(_ENVIRONMENT))
        self._codegen._add_module(parse_assembly(text))
        self._finalized = True


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


class SelfContained(Compiler):
    """Numba's own pipeline, for its ``pipeline_class`` option. Numba holds its lock meanwhile."""

    def compile_extra(self, func: Any) -> Any:
        codegen, typing = self.state.targetctx.codegen(), self.state.typingctx
        if codegen._library_class is _Library:  # for a function that a kernel calls
            return super().compile_extra(func)
        resolve = typing.resolve_function_type
        # Numba would try all that it knows of an operator again, at each use and in each round.
        recall = cache(lambda function, arguments: resolve(function, arguments, {}))

        def resolve_once(function: Any, arguments: Any, named: Any) -> Any:
            if named or isinstance(function, str | types.Dispatcher):
                return resolve(function, arguments, named)
            return recall(function, tuple(arguments))

        collecting = gc.isenabled()
        gc.disable()
        try:
            with (
                _replaced(codegen, "_library_class", _Library),
                _replaced(typing, "resolve_function_type", resolve_once),
            ):
                return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()
