"""Make each kernel run its own copy of every function that it calls.

Numba copies a called function into its caller and optimises it again, but leaves the symbol weak.
The first copy that a process loads then serves all callers. Copies round differently, so the run
that compiled the kernels would not give the same pixels as the runs that load them from disk.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class SelfContained(Compiler):
    """Numba's own pipeline, for its ``pipeline_class`` option."""

    def compile_extra(self, func: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)
