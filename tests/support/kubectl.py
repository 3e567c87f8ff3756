"""A real kubectl, and the stand-in API server on loopback for it to ask."""

import asyncio
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from queuescaler.kube.client.api import ApiError

NEED_CONDA = Path(__file__).parents[2] / "tools/need-conda"


def path_with_kubectl(version="1.34"):
    """By default the cluster's version, from where the cluster gets it."""
    directory = Path(os.environ.get("TMPDIR", "/var/tmp"), f"queuescaler-{os.getuid()}", f"kubectl-{version}")
    subprocess.run([NEED_CONDA, directory, f"kubernetes-client={version}"], check=True)
    return f"{directory / 'run'}{os.pathsep}{os.environ['PATH']}"


@contextmanager
def serving(stand_in, kubeconfig, prefix=""):
    """Writes a kubeconfig, whose contexts are `shop` (the current one) and `bare`. Yields each path's last query."""
    queries = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            queries[path := url.path.removeprefix(prefix)] = dict(parse_qsl(url.query))
            try:
                if not url.path.startswith(prefix):
                    raise ApiError("this is another cluster", HTTPStatus.NOT_FOUND)
                code, answer = HTTPStatus.OK, asyncio.run(stand_in.api().get(path))
            except ApiError as error:
                code, message = error.code, str(error).removeprefix(f"GET {path}: ")
                answer = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}
            self.send_response(code)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        context = {"cluster": "a", "user": "a"}
        config = {
            "current-context": "shop",
            "contexts": [
                {"name": "shop", "context": context | {"namespace": "shop"}},
                {"name": "bare", "context": context},
            ],
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.server_port}{prefix}"}}],
            "users": [{"name": "a", "user": {"token": "none"}}],
        }
        kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield queries
        finally:
            server.shutdown()
