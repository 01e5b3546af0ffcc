"""Finds the files with which programs trust a company's own certificate authority."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from memkit import tree

# Those that the agents themselves read, and then those of the tools that they start.
AGENT_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
)
VARIABLES = (*AGENT_VARIABLES, "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "PIP_CERT")
CERTIFICATE = re.compile(rb"-----BEGIN (TRUSTED )?CERTIFICATE-----")
CERTIFICATE_BYTES = 4 * 1024 * 1024


def certificate_files(variables: Mapping[str, str]) -> list[Path]:
    """The files that these variables name, or that lie in a named folder, and that hold no private key."""
    values = dict.fromkeys(value for name, value in variables.items() if name in VARIABLES)
    # OpenSSL takes several folders, separated as in PATH.
    places = [Path(part) for value in values for part in value.split(os.pathsep) if part.startswith("/")]
    readable = (place for place in places if os.access(place, os.R_OK))
    return [file for place in readable for file in (place, *sorted(place.glob("*"))) if _is_public(file)]


def certificate_problem(value: str) -> str | None:
    """Why a session could not use what a variable names, and the fix."""
    if certificate_files({VARIABLES[0]: value}):
        return None
    if not value.startswith("/"):
        return "is not a whole path, and a session starts in another folder; give the path from /"
    if not os.access(value, os.R_OK):
        return "does not exist or cannot be read; correct the path or its permissions"
    if Path(value).is_dir() or CERTIFICATE.search(_content(Path(value))):
        return None  # an empty store is valid, and a file with a key may be in the read paths
    return "holds no certificate in PEM form; convert it, for example with `openssl x509 -inform der`"


def _is_public(file: Path) -> bool:
    content = _content(file)
    return bool(CERTIFICATE.search(content)) and b"PRIVATE KEY-----" not in content


def _content(file: Path) -> bytes:
    return tree.read_untrusted(Path(os.path.realpath(file)), CERTIFICATE_BYTES) or b""
