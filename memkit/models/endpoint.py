"""The address of a model, and the model that a memory system calls by itself."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from memkit.models.usage import Price, Prices
from memkit.userfiles import Table


def _plain_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("give a whole address, such as http://127.0.0.1:8080/v1")
    if parts.password or parts.query:
        raise ValueError(
            "the address is stored in the study, so it may hold no password or query; use pass_env for a key"
        )
    return url.rstrip("/").removesuffix("/chat/completions")


BaseUrl = Annotated[str, AfterValidator(_plain_url)]


class MemoryEndpoint(Table):
    """The gateway forwards a memory system's calls to it, and counts them."""

    base_url: BaseUrl
    api_key_env: str | None = Field(default=None, pattern=r"^\w+$")
    prices: Prices | None = None
    embedding_price: Price | None = None
