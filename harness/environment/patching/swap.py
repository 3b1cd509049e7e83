"""Gives the functions of a module that is already imported the code of its patched text."""

import gc
import os
from collections import Counter
from collections.abc import Iterator
from types import CodeType, FunctionType


def swap_code(path: str, old_text: str, new_text: str) -> None:
    """Swaps each function's code. Defaults and decorators stay, as with SGLang's own patcher."""
    new = dict(_functions(new_text, path))
    replacements = {
        (code.co_qualname, code.co_firstlineno): new[name]
        for name, code in _functions(old_text, path)
        if name in new
    }
    for function in gc.get_objects():
        if type(function) is FunctionType and _same_file(function.__code__.co_filename, path):
            code = function.__code__
            function.__code__ = replacements.get((code.co_qualname, code.co_firstlineno), code)


def _same_file(one: str, other: str) -> bool:
    same_name = one.endswith(os.path.basename(other))
    return same_name and os.path.realpath(one) == os.path.realpath(other)


def _functions(text: str, path: str) -> Iterator[tuple[tuple[str, int], CodeType]]:
    """Yields each code object in the text, keyed by its name and its number among namesakes."""
    seen: Counter[str] = Counter()
    waiting = [compile(text, path, "exec", dont_inherit=True)]
    while waiting:
        code = waiting.pop()
        seen[code.co_qualname] += 1
        yield (code.co_qualname, seen[code.co_qualname]), code
        waiting += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
