"""How the gateway itself reaches a host: through the user's proxy, and trusting the user's certificates."""

import ssl
import urllib.request
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from memkit.errors import MemkitError
from memkit.sandbox.certificates import AGENT_VARIABLES, certificate_files

LOOPBACK = ("localhost", "127.0.0.1", "::1")
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")  # in either letter case


class Outbound(BaseModel, frozen=True):
    proxies: dict[str, str] = Field(default_factory=dict, repr=False)  # by scheme, and "all" and "no"
    certificates: tuple[Path, ...] = ()

    @classmethod
    def of(cls, variables: Mapping[str, str]) -> Self:
        """As with curl, a name in lower case wins."""
        given = {name: variables.get(name, variables.get(name.upper(), "")) for name in PROXY_VARIABLES}
        authorities = {
            name: variables[name] for name in (*AGENT_VARIABLES, "CURL_CA_BUNDLE") if name in variables
        }
        # A folder of certificates has several links to each, and several variables may name one file.
        files = dict.fromkeys(file.resolve() for file in certificate_files(authorities))
        return cls(
            proxies={name.removesuffix("_proxy"): value.strip() for name, value in given.items() if value},
            certificates=tuple(files),
        )

    def proxy_for(self, scheme: str, host: str, port: int) -> str | None:
        proxy = self.proxies.get(scheme) or self.proxies.get("all")
        bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        if not proxy or host in LOOPBACK or bypass(f"{host}:{port}", self.proxies):
            return None
        if proxy.lower().startswith("socks"):
            raise MemkitError(
                f"the gateway cannot reach {host} through a SOCKS proxy; set {scheme.upper()}_PROXY to an "
                "HTTP proxy, or list the host in NO_PROXY."
            )
        return proxy if "://" in proxy else f"http://{proxy}"

    @property
    def tls(self) -> ssl.SSLContext:
        return _trusting(self.certificates)


@cache
def _trusting(certificates: tuple[Path, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for file in certificates:
        context.load_verify_locations(file)
    return context
