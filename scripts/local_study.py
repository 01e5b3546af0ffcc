"""`make local-study`: runs protocols/local.toml on a model served here, or on an endpoint that you name."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import tomllib
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import click

from memkit.tree import hash_file

ROOT = Path(__file__).resolve().parents[1]
PROTOCOL = ROOT / "protocols/local.toml"
CACHE = ROOT / ".local-study"  # a sibling of protocols/, so that a protocol's relative paths hold in both
MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LLAMA_PACKAGE = "llama.cpp=9222=cpu*"
SERVER_OPTIONS = ["--ctx-size", "2048", "--parallel", "1", "--jinja"]
START_SECONDS = 300


def llama_program(name: str) -> str:
    installed = CACHE / "llama/bin" / name
    if found := shutil.which(name):
        return found
    if not installed.exists():
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if not conda:
            raise click.ClickException(
                f"{name} is not on the PATH; install llama.cpp or micromamba, or set ENDPOINT and MODEL to "
                "use a server that is already running."
            )
        channel = ["--override-channels", "--channel", "conda-forge"]
        create = [conda, "create", "--yes", "--quiet", "--prefix", str(CACHE / "llama"), *channel]
        subprocess.run([*create, LLAMA_PACKAGE], check=True, stdout=sys.stderr)
    return str(installed)


def default_weights() -> Path:
    from huggingface_hub import snapshot_download
    from llama_gguf import NEEDED_FILES, convert

    weights = CACHE / "SmolLM2-1.7B-Instruct-Q8_0.gguf"
    if not weights.exists():
        quantize = llama_program("llama-quantize")
        click.echo(f"Downloading and converting {MODEL}; this needs 9 GB of free disk space.", err=True)
        try:
            model = Path(snapshot_download(MODEL, allow_patterns=NEEDED_FILES))
        except Exception as error:  # the hub's client has no common base for its errors
            raise click.ClickException(
                f"{MODEL} could not be downloaded ({error}); set GGUF to the path of a local model file "
                "instead."
            ) from None
        full, partial = CACHE / "f16.gguf", CACHE / "partial.gguf"
        convert(model, full)
        subprocess.run([quantize, full, partial, "Q8_0"], check=True, capture_output=True)
        partial.replace(weights)
        full.unlink()
    return weights


@contextmanager
def serve(weights: Path, base_url: str) -> Iterator[dict[str, object]]:
    """Runs llama-server on the weights until the block ends, and yields a description of the server."""
    program, port = llama_program("llama-server"), urlsplit(base_url).port
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise click.ClickException(
                f"Port {port} is in use; stop the program that is listening on it, or set ENDPOINT and "
                "MODEL to use that server."
            )
    version = subprocess.run([program, "--version"], capture_output=True, text=True)
    command = [program, "--model", str(weights), "--alias", weights.stem, *SERVER_OPTIONS]
    log_path = CACHE / "server.log"
    with log_path.open("wb") as log:
        address = ["--host", "127.0.0.1", "--port", str(port)]
        server = subprocess.Popen([*command, *address], stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_healthy(f"http://127.0.0.1:{port}/health"):
            if server.poll() is not None or time.monotonic() > deadline:
                raise click.ClickException(f"llama-server did not start; see {log_path} for the cause.")
            time.sleep(0.5)
        yield {
            "llama_server": re.findall(r"(?m)^(?:version|built with).*", version.stdout + version.stderr),
            "options": SERVER_OPTIONS,
            "weights": weights.name,
            "weights_sha256": hash_file(weights),
            "cores": os.cpu_count(),
        }
    finally:
        server.kill()
        server.wait()


def is_healthy(url: str) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False


def protocol_with(values: dict[str, object]) -> Path:
    """The shipped protocol, or a copy of it if any of `values` differs from what it has."""
    shipped = text = PROTOCOL.read_text()
    for key, value in values.items():
        old = re.findall(rf"(?m)^{key} = .*$", text)[0]
        text = text.replace(old, f"{key} = {json.dumps(value)}")
    if text == shipped:
        return PROTOCOL
    (CACHE / PROTOCOL.name).write_text(text)
    return CACHE / PROTOCOL.name


@click.command()
@click.option("--out", type=Path, required=True)
@click.option("--endpoint", default="")
@click.option("--model", default="")
@click.option("--key-variable", default="")
@click.option("--gguf", default="")
def main(out: Path, endpoint: str, model: str, key_variable: str, gguf: str) -> None:
    if bool(endpoint) != bool(model):
        raise click.UsageError("ENDPOINT and MODEL must be used together; set both or neither.")
    if gguf and not Path(gguf).is_file():
        raise click.UsageError(
            f"GGUF is set to {gguf}, which is not a file; set it to the path of a model file."
        )
    CACHE.mkdir(exist_ok=True)
    server, server_file = None, out / "server.json"
    with ExitStack() as stack:
        if endpoint:
            values: dict[str, object] = {"base_url": endpoint, "model": model, "request": {}}
            if key_variable:
                values["pass_env"] = [key_variable]
        else:
            weights = Path(gguf) if gguf else default_weights()
            server = stack.enter_context(
                serve(weights, tomllib.loads(PROTOCOL.read_text())["agent"]["base_url"])
            )
            if server_file.exists() and json.loads(server_file.read_bytes()) != server:
                raise click.ClickException(
                    "The model server differs from the one that this study started with, which "
                    f"{server_file} describes; set OUT to a new folder."
                )
            values = {"model": weights.stem}
        memkit, arguments = [sys.executable, "-m", "memkit"], [str(protocol_with(values)), "--out", str(out)]
        try:
            result = subprocess.run([*memkit, "run", *arguments], stdout=subprocess.DEVNULL)
            if result.returncode == 0:
                result = subprocess.run([*memkit, "controls", *arguments, "--repetitions", "1"])
        finally:
            if server and (out / "study.json").exists():
                server_file.write_text(json.dumps(server, indent=1) + "\n")
    for format, name in (("markdown", "report.md"), ("html", "report.html")):
        if result.returncode == 0:
            result = subprocess.run([*memkit, "report", out, "--format", format, "--output", out / name])
    sys.exit(result.returncode)


if __name__ == "__main__":
    main()
