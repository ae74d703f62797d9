"""Finds a program's machine code in this process or on another PE, and compiles it only if not."""

from __future__ import annotations

import functools
import itertools
import os
import pickle
import zlib
from typing import Any

from numba.core import bytecode, compiler, serialize, types
from numba.core.compiler_lock import global_compiler_lock

from pgaslab.compiler import backend, sharing
from pgaslab.compiler.keys import Key

#: By a key's digest and its local objects' identities: Numba's result, and those objects.
_results: dict[tuple[Any, ...], tuple[Any, list[Any]]] = {}


@functools.cache
def _number_symbols_apart() -> None:
    """Numba tells its functions' symbols apart by a count, which must differ from PE to PE."""
    bytecode.FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(7)))


def cached(dispatcher: Any, key: Key) -> Any:
    """Give a dispatcher for Python to call, which asks `dispatcher` only for code that is new.

    They are two because a recursive call needs more of its callee than the machine code.
    """
    _number_symbols_apart()
    function = dispatcher.py_func
    front = backend.dispatcher(function, function.python_arguments, function.origin)

    def find(signature: tuple[Any, ...]) -> Any:
        with global_compiler_lock:
            if signature not in front.overloads:
                front.add_overload(_result(dispatcher, signature, *key.for_types(signature)))
            return front.overloads[signature].entry_point

    front.compile = find
    return front


def _result(dispatcher: Any, signature: tuple[Any, ...], text: str, local: list[Any]) -> Any:
    digest = sharing.digest(text.encode(errors="surrogatepass"))
    name = (digest, *(each if isinstance(each, types.Type) else id(each) for each in local))

    def make() -> Any:
        dispatcher.compile(signature)
        result = dispatcher.overloads[signature]
        # The result outlives the function. It must keep the constants of its callees' code alive,
        # but not the function's globals, and so their arrays.
        constants = tuple(result._find_referenced_environments())
        result = result._replace(type_annotation="", metadata=None, referenced_envs=constants)
        result.fndesc.typemap = result.fndesc.calltypes = None
        _results[name] = result, local
        return result

    if name not in _results and not local:
        # Numba's own set-up, which all PEs need, and so should not wait for.
        dispatcher.targetctx.refresh()
        if code := sharing.copy_or_make(digest, lambda: _packed(make())):
            parts = pickle.loads(zlib.decompress(code))
            _results[name] = compiler.CompileResult._rebuild(dispatcher.targetctx, *parts), local
    return _results[name][0] if name in _results else make()


def _packed(result: Any) -> bytes:
    """Give no bytes for code that cannot leave this process."""
    library = result.library
    # Numba links the calls of a mutual recursion only in the process that compiles them.
    symbols = (variable.name for variable in library._final_module.global_variables)
    if library.has_dynamic_globals or any(name.startswith(".numba.unresolved") for name in symbols):
        return b""
    return zlib.compress(serialize.dumps(result._reduce()), 1)
