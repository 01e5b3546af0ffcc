"""What a session can reach, and how the gateway itself gets out. Every server here is the test's own."""

import base64
import threading

import pytest

import memkit
from memkit.gateway.route import Route
from memkit.session.session import GATEWAY_PORT
from tests.gateway_lab import KEY, api_agent, shell
from tests.lab import REPOSITORY, SOLVE, contents, write
from tests.model_server import ModelServer
from tests.web import Site, Sites, certificate
from tests.wire import Turn

pytestmark = pytest.mark.usefixtures("bubblewrap")

FETCH = """import sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url, timeout=20).read().decode())
    except OSError as error:
        print("no:", error)
"""


@pytest.fixture
def serve(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with Sites() as sites:
        yield sites.start


@pytest.fixture
def tls(tmp_path):
    return certificate(tmp_path, "model.test", "docs.test", "localhost")


def fetch(lab, *urls, agent=None, **settings):
    write(lab.root, {"agent/fetch.py": FETCH})
    run = lab.run_one(agent={"command": ["python3", "agent/fetch.py", *urls], **(agent or {})}, **settings)
    return run, lab.read(run).splitlines()


@pytest.mark.parametrize(("network", "reached"), [("open", True), ("model", False), ("none", False)])
def test_a_port_of_this_machine(lab, serve, network, reached):
    site = serve()
    _, printed = fetch(lab, f"http://127.0.0.1:{site.server_port}/", network=network)
    assert (printed == ["the page"]) == bool(site.seen) == reached


def test_only_the_listed_hosts_are_reached_and_the_others_are_noted(lab, serve, tls, tmp_path):
    plain, secure, other = serve(), serve(tls), serve()
    ports = [site.server_port for site in (plain, secure, other)]
    urls = [
        f"{scheme}://localhost:{port}/" for scheme, port in zip(("http", "https", "http"), ports, strict=True)
    ]
    run, printed = fetch(
        lab,
        *urls,
        "https://upstream.test/fix.patch",
        agent={"env": {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}},
        network="model",
        allow_hosts=[f"LocalHost:{port}" for port in ports[:2]],
    )
    assert printed[:2] == ["the page"] * 2 and all("403" in line for line in printed[2:]) and not other.seen
    assert run.status == "completed"
    assert run.notes == [f"the gateway refused its requests to localhost:{ports[2]}, upstream.test:443"]


def test_an_agent_that_fails_because_its_only_host_was_refused_is_not_graded(lab):
    script = "python3 -c \"import urllib.request as u; u.urlopen('https://model.test/v1')\""
    run = lab.run_one(script, network="model")
    assert run.status == "infra-error" and "model.test:443" in run.reason


def test_the_gateway_uses_the_users_proxy_and_certificates(lab, serve, tls, tmp_path, monkeypatch):
    proxy = serve()
    monkeypatch.setenv("HTTPS_PROXY", f"http://someone:p%40ssw0rd@127.0.0.1:{proxy.server_port}")
    with ModelServer(tls) as model:
        proxy.tunnels_to, model.url = model.server_port, "https://model.test/v1"
        model.replies = [shell("env"), shell(SOLVE), Turn()]
        path = lab.protocol(agent=api_agent(lab, model, monkeypatch), network="model")
        (untrusted,) = memkit.run_study(path, lab.root / "untrusted").runs()
        assert untrusted.status == "infra-error" and "certificate" in untrusted.reason and not model.requests
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "ca.pem"))
        (run,) = memkit.run_study(path, lab.out).runs()
    assert run.passed and set(model.keys) == {f"Bearer {KEY}"} and "ssw0rd" not in str(model.requests)
    assert set(proxy.seen) == {("model.test:443", "Basic " + base64.b64encode(b"someone:p@ssw0rd").decode())}
    assert not any(data and b"ssw0rd" in data for data in contents(lab.root).values())


def test_an_allowed_host_is_reached_through_the_users_proxy(lab, serve, tls, tmp_path, monkeypatch):
    proxy, site = serve(), serve(tls)
    proxy.tunnels_to = site.server_port
    monkeypatch.setenv("all_proxy", f"127.0.0.1:{proxy.server_port}")
    agent = {"env": {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}}
    urls = "https://docs.test/a", "http://docs.test/b"
    _, printed = fetch(lab, *urls, agent=agent, network="model", allow_hosts=["*.test"])
    assert printed == ["the page"] * 2
    assert [path for path, _ in proxy.seen] == ["docs.test:443", "http://docs.test/b"]


def test_a_server_that_quotes_the_key_does_not_give_it_to_the_session(lab, server, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", KEY)
    server.replies = [(401, {"error": {"message": f"Incorrect key: {KEY}"}})]
    script = """import os, urllib.request as u
try: u.urlopen(os.environ["MEMKIT_MODEL_URL"] + "/chat/completions", b"{}")
except OSError as error: print(error.read().decode()[::-1])"""  # reversed, or it would be masked when stored
    agent = {"command": ["python3", "-c", script], "base_url": server.url, "api_key_env": "MODEL_KEY"}
    run = lab.run_one(agent=agent, network="model")
    assert "Incorrect key: [redacted:MODEL_KEY]" in lab.read(run)[::-1] and run.status == "infra-error"


def test_a_reply_is_passed_on_before_it_has_ended(lab, serve, monkeypatch):
    second_request = threading.Event()

    def stream(handler):
        if handler.path.endswith("/seen"):
            second_request.set()
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(b"first\n")
        handler.wfile.write(b"second\n" if second_request.wait(30) else b"buffered\n")

    monkeypatch.setattr(Site, "do_GET", stream)
    script = """import os, urllib.request as u
reply = u.urlopen(url := os.environ["MEMKIT_MODEL_URL"])
first = reply.readline(); u.urlopen(url + "/seen"); print((first + reply.read()).decode())"""
    agent = {"command": ["python3", "-c", script], "base_url": f"http://127.0.0.1:{serve().server_port}/v1"}
    assert lab.read(lab.run_one(agent=agent, network="model")).split() == ["first", "second"]


@pytest.mark.parametrize(
    ("target", "forwarded"),
    [
        ("/team/v1/messages?beta=true", True),
        ("/team/v1beta/models/m:generateContent", True),
        ("/other/v1/messages", False),
        ("/teams/v1/messages", False),
        ("/team/../admin", False),
        ("/team/%2e%2e/admin", False),
        ("@other.test/team/v1", False),
    ],
)
def test_only_paths_below_the_endpoint_are_forwarded(target, forwarded):
    route = Route(endpoint="https://model.test/team/v1", port=GATEWAY_PORT, socket="s", log="l")
    assert route.model_url(target) == (f"https://model.test{target}" if forwarded else None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": "model", "allow_hosts": ["https://example.org/"]}, "is not a host; write it without"),
        ({"allow_hosts": ["example.org"]}, "works only with network"),
        ({"network": "closed"}, "'open', 'model' or 'none'|open, model"),
        ({"network": "none", "sandbox": "none"}, "needs a sandbox"),
    ],
)
def test_a_network_that_cannot_be_given_is_refused(lab, settings, message):
    with pytest.raises(memkit.MemkitError, match=f"protocol.toml.*({message})"):
        lab.run(**settings)


@pytest.mark.parametrize(
    ("network", "jobs", "warned"), [("open", 2, True), ("open", 1, False), ("model", 2, False)]
)
def test_the_report_warns_of_sessions_that_shared_a_network(lab, network, jobs, warned):
    study = memkit.run_study(lab.protocol("sleep 1", network=network, repetitions=2), lab.out, jobs=jobs)
    assert any("open network" in text for text in memkit.build_report(study).warnings) == warned


def test_a_study_freezes_its_network(lab):
    lab.run(network="model")
    with pytest.raises(memkit.MemkitError, match="'allow_hosts' was"):
        lab.run(network="model", allow_hosts=["example.org"], repetitions=2)


def test_every_protocol_that_memkit_starts_sessions_from_uses_the_gateway(tmp_path):
    files = [*REPOSITORY.glob("protocols/*.toml"), memkit.init_project(tmp_path / "new")]
    assert [file.stem for file in files if '\nnetwork = "model"' not in file.read_text()] == ["manual"]
