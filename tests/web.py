"""Web sites, a proxy and a certificate authority for the tests, all on loopback."""

import select
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(BaseHTTPRequestHandler):
    """A web site, and a proxy that leads every tunnel to the port `tunnels_to` of this machine."""

    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"the page")

    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        with socket.create_connection(("127.0.0.1", self.server.tunnels_to)) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data)

    def log_message(self, *_):
        pass


class Sites(ExitStack):
    def start(self, tls=None):
        site = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Site))
        site.seen, site.socket = [], tls.wrap_socket(site.socket, server_side=True) if tls else site.socket
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        self.callback(site.shutdown)
        return site


def certificate(folder, *hosts):
    """What a server needs in order to answer under these names. Its clients must trust `folder`/ca.pem."""
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in hosts)
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2"
    files = ["-keyout", folder / "key.pem", "-out", folder / "ca.pem"]
    subprocess.run([*command.split(), "-addext", names, *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return context
