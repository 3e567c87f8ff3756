import json

from tests.support.redis_server import free_port


def kubeconfig_to_nowhere(directory):
    """For a loopback port on which nothing listens."""
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "users": [{"name": "a", "user": {"token": "none"}}],
    }
    (directory / "kubeconfig").write_text(json.dumps(config))
    return str(directory / "kubeconfig")
