"""What to try: the Case record and its generator, the known issues and the reverts."""

from specdiff.cases.case import Case, Command, Request
from specdiff.cases.errors import UsageError
from specdiff.reference.modes import Mode

__all__ = ["Case", "Command", "Mode", "Request", "UsageError"]
