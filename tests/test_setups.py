"""Ordinary machines: a company's certificates and proxy, and a bubblewrap that may not start."""

import os
import ssl
import subprocess

import pytest

import memkit
from memkit.session.variables import network_cautions
from tests.lab import contents, write

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nbWFkZSB1cA==\n-----END CERTIFICATE-----\n"


def complaints(lab, **agent):
    findings = memkit.diagnose(lab.protocol(agent=agent))
    return [(one.ok, one.detail) for one in findings if not one.ok]


def test_an_agent_reaches_a_model_that_a_companys_authority_signed(lab, server, monkeypatch, bubblewrap):
    key, certificate = lab.root / "key.pem", lab.root / "company.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=company -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    assert "CERTIFICATE_VERIFY_FAILED" in lab.run_one(agent=server.agent()).reason

    lab.out = lab.root / "second"
    (lab.root / "link.pem").symlink_to(certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(lab.root / "link.pem"))
    assert lab.run_one(agent=server.agent(pass_env=["SSL_CERT_FILE"])).status == "completed"
    assert len(server.requests) == 1


def test_of_a_folder_of_certificates_only_those_without_a_key_are_shown(lab, bubblewrap):
    with_key = CERTIFICATE + "-----BEGIN PRIVATE KEY-----\n"
    write(lab.root, {"certs/company.pem": CERTIFICATE, "certs/client.pem": with_key, "certs/notes": "x"})
    agent = {"env": {"SSL_CERT_DIR": str(lab.root / "certs")}}
    assert lab.read(lab.run_one('ls "$SSL_CERT_DIR"', agent=agent)) == "company.pem\n"
    assert complaints(lab, **agent) == []


def test_doctor_names_each_variable_that_a_session_cannot_use(lab, monkeypatch, bubblewrap):
    write(lab.root, {"company.der": b"0\x82", "settings/a": "", "shown/a": "", "library/a.py": ""})
    monkeypatch.setenv("MY_KEY", "sk-0123456789\r")
    monkeypatch.setenv("SSL_CERT_FILE", str(lab.root / "absent.pem"))
    env = {
        "NODE_EXTRA_CA_CERTS": "~/company.pem",
        "REQUESTS_CA_BUNDLE": str(lab.root / "company.der"),
        "MY_SETTINGS": str(lab.root / "settings"),
        "PYTHONPATH": f"{lab.root}/shown:{lab.root}/library",
        "MY_LOG": "/dev/null",
        "MY_CACHE": "/tmp",
    }
    found = complaints(lab, env=env, pass_env=["MY_KEY", "SSL_CERT_FILE"], read_paths=["shown"])
    expected = [
        (False, "NODE_EXTRA_CA_CERTS names ~/company.pem, which is not a whole path"),
        (False, "company.der, which holds no certificate in PEM form"),
        (False, "MY_KEY ends in a carriage return"),
        (False, "absent.pem, which does not exist"),
        (None, "company.der, which the sandbox hides"),
        (None, f"MY_SETTINGS names {lab.root}/settings, which the sandbox hides"),
        (None, f"PYTHONPATH names {lab.root}/library, which the sandbox hides"),
    ]
    for (ok, detail), (expected_ok, words) in zip(found, expected, strict=True):
        assert ok is expected_ok and words in detail


def test_a_proxy_that_the_agent_lacks_or_would_misuse_is_named(lab, monkeypatch):
    def cautions(**agent):
        return " ".join(network_cautions(memkit.load_protocol(lab.protocol(agent=agent)).agent))

    monkeypatch.setattr(os, "environ", {"SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt"})
    assert cautions() == ""
    monkeypatch.setattr(os, "environ", {"http_proxy": "http://proxy.invalid", "SSL_CERT_FILE": "/my/ca.pem"})
    assert "This machine sets SSL_CERT_FILE, http_proxy, which the agent does not get" in cautions()
    assert cautions(pass_env=["http_proxy", "SSL_CERT_FILE"]) == cautions(scripted=True) == ""
    local = {"kind": "chat", "model": "m", "base_url": "http://localhost:8080/v1"}
    assert 'NO_PROXY = "localhost"' in cautions(**local, pass_env=["http_proxy"])
    assert (
        cautions(**local) == cautions(**local, pass_env=["http_proxy"], env={"NO_PROXY": "localhost"}) == ""
    )


def test_a_proxys_password_stays_out_of_the_study(lab, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://ann:open%21sesame@proxy.invalid:3128")
    script = 'login=${HTTPS_PROXY#*//}; echo "$login"; echo "$login" | sed s/%21/!/'
    run = lab.run_one(script, agent={"pass_env": ["HTTPS_PROXY"]})
    assert lab.read(run) == "[redacted:HTTPS_PROXY]@proxy.invalid:3128\n" * 2
    assert not any(data and b"sesame" in data for data in contents(lab.out).values())


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("setting up uid map: Permission denied", "AppArmor"),
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "AppArmor"),
        ("Can't mount proc on /newroot/proc: Operation not permitted", "A container forbids this"),
        ("Unknown option --as-pid-1", "the usual causes"),
    ],
)
def test_an_installed_bubblewrap_that_fails_is_explained(lab, monkeypatch, error, cause):
    write(lab.root, {"bin/bwrap": f'#!/bin/sh\necho "bwrap: {error}" >&2\nexit 1\n'})
    monkeypatch.setenv("PATH", f"{lab.root}/bin:{os.environ['PATH']}")
    lab.sandbox = "auto"
    ((ok, detail),) = complaints(lab)
    assert ok is False and error in detail and cause in detail and "apt-get" not in detail
