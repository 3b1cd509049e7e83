"""Runs an exported test on this worker's device."""

import unittest
from types import ModuleType
from typing import Any

from specdiff.harness.faults import is_device_fault
from specdiff.harness.kernels.taps import untapped
from specdiff.harness.workers.messages import Outcome


class _FirstError(unittest.TestResult):
    error: BaseException | None = None

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        self.error = self.error or err[1]

    addFailure = addError


def run_script(text: str, device: str) -> Outcome:
    module, result = ModuleType("exported_test"), _FirstError()
    try:
        with untapped():
            exec(compile(text, "exported_test.py", "exec"), vars(module))
            vars(module)["DEVICE"] = device
            unittest.defaultTestLoader.loadTestsFromModule(module).run(result)
    except Exception as error:
        result.error = error
    if not (found := result.error):
        return Outcome("pass" if result.testsRun else "error")
    line = f"{type(found).__name__}: {next(iter(str(found).strip().splitlines()), '')}"
    crashed = isinstance(found, Exception) and is_device_fault(found)
    return Outcome("crash" if crashed else "fail", "exception", line, line)
