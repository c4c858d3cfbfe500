"""The tests' hold on the cluster that test/integration/python.test.ts runs for all of them."""

import os
import time
import uuid

import httpx

_control = httpx.Client(timeout=None, trust_env=False, verify=False)


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def until(condition, what, timeout=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.05)
    return value


def _ask(action, *args):
    response = _control.post(f"{os.environ['TEST_CONTROL_URL']}/{action}", json=args)
    assert response.is_success, response.text
    return response.json()


class Cluster:
    """One control plane with tokens on, and the worker `w1` with four slots. See test/support/python-client.ts."""

    def start_worker(self, *args, guest=False, env=None):
        """Takes flags of `baton worker`, and gives the id once it is ready. It ends with the test."""
        return _ask("startWorker", args, guest, env or {})

    def kill_worker(self, worker_id):
        _ask("killWorker", worker_id)

    def kill_control_plane(self):
        _ask("killControlPlane")

    def restart_control_plane(self):
        """Kills it if it runs, and returns once a new one is ready on the same port."""
        _ask("restartControlPlane")

    def link_url(self):
        """The API's URL through a proxy, which `link` can break."""
        return _ask("linkUrl")

    def link(self, fault):
        """`cut`, `refuse`, `stall`, `stallReplies` or `heal`, as in test/support/tcp-proxy.ts."""
        _ask("link", fault)

    def token(self, name, role="user"):
        return _ask("token", name, role)

    def restore(self):
        """Undoes all of the above."""
        _ask("restore")
