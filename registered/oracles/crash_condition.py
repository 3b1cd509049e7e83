"""Says whether a crash of test_crashes_behind_fixes.py is due. SGLang's patched lines run this."""

import sys
import traceback
from pathlib import Path

from specdiff.harness.environment.patching.hook import _installed


def is_due(case_id, size_file, curable):
    """Only in this case. A curable one ends once a fix is applied, as if the fix went around it."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    job = next(frame for frame in frames if frame.f_code.co_name == "perform").f_locals["job"]
    size = sum(map(len, _installed.values()))
    cured = curable and size != int(Path(size_file).read_text())
    return job.case.id == case_id and not cured
