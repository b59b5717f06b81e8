"""Numba's compiler, less what the loops do not need.

It would optimise each helper twice and make machine code of it, and then again as a part of each caller. Here a helper
is only translated, and LLVM sees it once, with the loop that it serves.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import codegen, compiler, ir, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global


@register_pass(mutates_CFG=False, analysis_only=False)
class _CopyConstants(FunctionPass):  # type: ignore[misc]
    """A variable that is given a constant would keep its type, which for a number is that very number."""

    _name = "copy_constants"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for place, each in reversed(list(enumerate(block.body))):
                if (
                    isinstance(each, ir.Assign)
                    and isinstance(each.value, ir.Global | ir.Const)
                    and not each.target.is_temp
                ):
                    copy = block.scope.make_temp(each.loc)
                    block.body.insert(place, ir.Assign(each.value, copy, each.loc))
                    each.value = copy
        return True


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    _CopyConstants,
    typed_passes.NopythonTypeInference,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


@cache
def _machine() -> Any:
    """What the optimiser tunes for. It would gather single words into vectors, which is slower than loading each."""
    features = codegen.get_host_cpu_features()
    features += ",+prefer-no-gather,+prefer-no-scatter" * ("+avx2" in features)
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(llvm.get_host_cpu_name(), features)


class _Helper(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def needed(self) -> Iterator[Any]:
        for library in dict.fromkeys(self._linking_libraries):
            yield library
            yield from library.needed() if isinstance(library, _Helper) else ()


class _Loop(_Helper):
    def finalize(self) -> None:
        module = self._final_module
        own = {each.name for each in (*module.functions, *module.global_variables) if not each.is_declaration}
        for library in dict.fromkeys(self.needed()):
            module.link_in(library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = "internal"
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = True
        options.loop_unrolling = options.loop_interleaving = False
        builder = llvm.create_pass_builder(_machine(), options)
        builder.getModulePassManager().run(module, builder)
        self._finalize_final_module()


class _Remembering:
    """Numba's typing context, which would try every template anew for each `a + b` and in each round of inference."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return _call_type(function, tuple(arguments), tuple(dict(keywords).items()))


@cache
def _call_type(function: Any, arguments: Any, keywords: Any) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, arguments, dict(keywords))


class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        kind = _Helper if self.state.flags.no_compile else _Loop
        self.state.library = kind(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        self.state.typingctx = _Remembering()
        manager = PassManager("loops")
        for each in _PASSES:
            manager.add_pass(each)
        manager.finalize()
        return [manager]


def register_helper(helper: Callable[..., object], *, is_inlined: bool) -> None:
    @cache
    def translated(kinds: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", is_inlined
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, helper, kinds, None, flags, {}, pipeline_class=Pipeline)

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(helper)

        def generic(self, arguments: Any, _: object) -> Any:
            return translated(tuple(map(types.unliteral, arguments))).signature

    infer_global(helper, types.Function(Call))

    @lower_builtin(helper, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = translated(tuple(signature.args))
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, arguments)
