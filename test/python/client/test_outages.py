import os
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from baton_grid import Baton, BatonError, Unreachable, WaitTimeout
from rig import unique, until
from scripts import NEVER_RUNS, script


def test_follows_a_log_and_awaits_a_result_through_a_restart(baton, cluster, tmp_path):
    body = f"""
for n in range(600):
    print(n, "a\\u2028b", flush=True)
    if n == 299:
        wait_for({str(tmp_path / "gate")!r})
answer("done")
"""
    job = baton.submit(**script(body))
    texts = []
    with ThreadPoolExecutor() as threads:
        result = threads.submit(job.result)
        for line in job.logs():
            texts += [line["text"]] if line["source"] == "stdout" else []
            if line["text"].startswith("299 "):
                cluster.kill_control_plane()
                (tmp_path / "gate").touch()
                threads.submit(cluster.restart_control_plane)
    assert texts == [f"{n} a\u2028b" for n in range(600)]
    assert result.result() == "done"
    whole = list(job.logs(follow=False))
    assert list(job.logs(tail=2)) == list(job.logs(follow=False, tail=2)) == whole[-2:]


def test_a_lost_reply_makes_no_second_job_and_no_error(baton, cluster):
    distant, group = Baton(cluster.link_url()), unique("lost")
    distant.workers()

    def with_reply_lost(call, has_happened):
        cluster.link("stallReplies")
        with ThreadPoolExecutor() as threads:
            answer = threads.submit(call)
            try:
                until(has_happened, "the request to take effect")
            finally:
                cluster.link("cut")
                cluster.link("heal")
        return answer.result()

    job = with_reply_lost(lambda: distant.submit(**NEVER_RUNS, group=group), lambda: baton.jobs(group=group))
    assert [each["job_id"] for each in baton.jobs(group=group)] == [job.id]
    with_reply_lost(job.cancel, lambda: baton.jobs(group=group, state="CANCELLED"))


def test_an_outage_does_not_outlast_a_timeout_or_the_time_for_retries(baton, cluster, monkeypatch):
    monkeypatch.setattr("baton_grid._waiting._LAST_ANSWER_SECONDS", 0.1)
    job = Baton(cluster.link_url(), retry_seconds=0.1).submit(**NEVER_RUNS)
    cluster.link("stall")
    with pytest.raises(WaitTimeout):
        job.wait(timeout=0.1)
    cluster.link("refuse")
    with pytest.raises(Unreachable, match="Cannot reach Baton"):
        job.status()
    assert "Cannot reach Baton" in job._repr_html_()
    with pytest.raises(Unreachable, match="nothing is listening there"):
        Baton(cluster.link_url(), first_contact_seconds=0).job(job.id).wait()
    baton.job(job.id).cancel()


def test_an_upload_that_is_cut_starts_again_and_one_that_changes_is_refused(cluster, tmp_path):
    distant, path = Baton(cluster.link_url()), tmp_path / "rows.bin"
    path.write_bytes(os.urandom(3 * 2**20))
    sent = []

    def cut_once(progress):
        if progress.step == "uploading":
            sent.append(progress.bytes // 2**20)
            if sent == [1, 2]:
                cluster.link("cut")

    ref = distant.upload_input(path, progress=cut_once)
    assert sent[:2] + sent[-3:] == [1, 2, 1, 2, 3]
    distant._connection.call("HEAD", f"/blobs/{ref.removeprefix('sha256:')}")

    def change_once_hashed(progress):
        if progress.step == "hashing":
            path.write_bytes(os.urandom(8))

    path.write_bytes(os.urandom(8))
    with pytest.raises(BatonError, match="rows.bin changed while it was being sent"):
        distant.upload_input(path, progress=change_once_hashed)


def test_trusts_an_authority_that_a_variable_names_and_uses_no_proxy(tmp_path, monkeypatch):
    class NoWorkers(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b'HTTP/1.0 200 OK\r\nContent-Length: 15\r\n\r\n{"workers": []}')

    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=baton -out cert -keyout key"
    subprocess.run(["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with HTTPServer(("127.0.0.1", 0), NoWorkers) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("https_proxy", url)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(BatonError, match="No secure connection.*SSL_CERT_FILE"):
            Baton(url).workers()
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "cert"))
        assert Baton(url).workers() == []
        server.shutdown()
