"""The ids under which SGLang knows a history's requests."""


def request_id(index: int) -> str:
    """Ends in a dot, since SGLang aborts every request whose id starts with the given one."""
    return f"{index}."


def index_of(rid: str) -> int:
    return int(rid.rstrip("."))
