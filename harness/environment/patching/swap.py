"""Gives the functions of modules that are already imported the code of their patched texts."""

import gc
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from types import CodeType, FunctionType


def swap_code(texts: Mapping[str, tuple[str, str]]) -> None:
    """Takes each path's old and new text. Defaults and decorators stay, as in SGLang's patcher."""
    replacements = {}
    for path, (old_text, new_text) in texts.items():
        new = dict(_functions(new_text, path))
        for name, code in _functions(old_text, path):
            if name in new:
                replacements[_place(code)] = new[name]
    names = {name for _, name, _ in replacements}
    for function in gc.get_objects() if replacements else ():
        if type(function) is FunctionType and (code := function.__code__).co_qualname in names:
            function.__code__ = replacements.get(_place(code), code)


_real_path = cache(os.path.realpath)


def _place(code: CodeType) -> tuple[str, str, int]:
    return _real_path(code.co_filename), code.co_qualname, code.co_firstlineno


def _functions(text: str, path: str) -> Iterator[tuple[tuple[str, int], CodeType]]:
    """Yields each code object in the text, keyed by its name and its number among namesakes."""
    seen: Counter[str] = Counter()
    waiting = [compile(text, path, "exec", dont_inherit=True)]
    while waiting:
        code = waiting.pop()
        seen[code.co_qualname] += 1
        yield (code.co_qualname, seen[code.co_qualname]), code
        waiting += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
