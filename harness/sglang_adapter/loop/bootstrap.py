"""SGLang's bootstrap server without HTTP. Each rank has a copy, and hears of every registration."""

import asyncio
import json
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from specdiff.harness.cluster.calls import Mail
from specdiff.harness.cluster.network import HOST
from specdiff.harness.cluster.processes import link
from specdiff.harness.faults import Fake, HarnessFault, Stub
from specdiff.harness.hooks import setting
from specdiff.harness.names import Name

CONNECTIONS = "sglang.srt.disaggregation.common.conn"
PORT = 8998
_SERVER = Name(f"{CONNECTIONS}:CommonKVBootstrapServer")
_RUN = Name(f"{_SERVER.place}.run")
_HANDLERS = {
    f"/{path}": Name(f"{_SERVER.place}._handle_{path}")
    for path in ("route", "register_dp_rank", "query_dp_ranks")
}


class Registration(NamedTuple):
    method: str
    url: str
    body: str


class Response(Fake):
    """Both aiohttp's, which a handler makes, and that of `requests`, which its caller reads."""

    def __init__(self, text: str = "", status: int = 200, **_: object) -> None:
        self.text, self.status_code = text, status

    def json(self) -> Any:
        return json.loads(self.text)


def _ignored(*args: object, **kwargs: object) -> None:
    pass


WEB = Stub(
    Application=lambda: Stub(router=Stub(add_route=_ignored, add_post=_ignored, add_get=_ignored)),
    Response=Response,
    json_response=lambda data, status=200: Response(json.dumps(data), status),
)


class Bootstrap(Fake):
    """It takes the calls of the `requests` module, and of its sessions."""

    adapters, mount = Stub(HTTPAdapter=_ignored), staticmethod(_ignored)

    def __init__(self) -> None:
        self._server: Any = None
        self.fault: HarnessFault | None = None  # SGLang would take it for a network's error.

    def Session(self) -> "Bootstrap":
        return self

    def get(self, url: str, **_: object) -> Response:
        return self._served("GET", url, "null")

    def post(self, url: str, **given: Any) -> Response:
        own = Registration("POST", url, json.dumps(given.get("json")))
        return self._announced(own) if "/register" in url else self.take(own)

    def put(self, url: str, **given: Any) -> Response:
        return self._announced(Registration("PUT", url, json.dumps(given["json"])))

    def _announced(self, own: Registration) -> Response:
        for place in link().places:
            if place.index != link().place.index:
                link().call(Mail(place.index, own))
        return self.take(own)

    def take(self, registration: Registration) -> Response:
        return self._served(*registration)

    def _served(self, method: str, url: str, body: str) -> Response:
        parts = urlsplit(url)
        if parts.path not in _HANDLERS:
            self.fault = HarnessFault(f"SGLang calls {parts.path}, which specdiff does not serve")
            raise self.fault
        if not self._server:
            with setting(_RUN, _ignored):
                self._server = _SERVER(HOST, PORT)

        async def read() -> Any:
            return json.loads(body)

        request = Stub(method=method, query=dict(parse_qsl(parts.query)), json=read)
        handling = _HANDLERS[parts.path](self._server, request)
        return asyncio.run(handling)  # type: ignore[no-any-return]
