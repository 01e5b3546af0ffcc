"""What the gateway may do for one session."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, Field

from memkit.gateway.outbound import LOOPBACK, Outbound
from memkit.models.usage import Prices

ALLOWED_HOST = re.compile(r"(?P<name>(\*\.)?[\w-]+(\.[\w-]+)*|\[[\da-f:]+\])(:(?P<port>\d{1,5}))?")


class Route(BaseModel, frozen=True):
    endpoint: str | None  # the model's base URL
    port: int  # on the session's loopback
    socket: Path  # where the session hands that port over
    log: Path
    keys: dict[str, str] = Field(default_factory=dict, repr=False)  # the real key for each dummy
    secrets: dict[str, str] = Field(default_factory=dict, repr=False)  # the label for each, in the log
    allow_hosts: list[str] = Field(default_factory=list)
    outbound: Outbound = Outbound()
    max_cost_usd: float | None = None
    prices: Prices | None = None
    offline: bool = False  # nothing is forwarded, and the first model call ends the session

    def is_gateway(self, host: str, port: int) -> bool:
        """Some programs send even a request for the gateway through their proxy, which is the gateway."""
        return host in LOOPBACK and port == self.port

    def allows(self, host: str, port: int) -> bool:
        host = host.lower().rstrip(".")
        for entry in filter(None, map(ALLOWED_HOST.fullmatch, self.allow_hosts)):
            name = entry["name"].strip("[]")
            named = host.endswith(name[1:]) if name.startswith("*") else host == name
            if named and int(entry["port"] or port) == port:
                return not self.offline
        return False

    def model_url(self, target: str) -> str | None:
        """Where a request for this path and query goes. None if that is not below the endpoint."""
        if not self.endpoint:
            return None
        endpoint, path = urlsplit(self.endpoint), unquote(target.partition("?")[0])
        root = re.sub(r"/v1(beta)?$", "", unquote(endpoint.path))  # agents differ in which they add
        if ".." in re.split(r"[/\\]", path) or not f"{path}/".startswith(f"{root}/"):
            return None
        return f"{endpoint.scheme}://{endpoint.netloc}{target}"
