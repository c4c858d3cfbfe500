import type { JobRequest } from '../../shared/contracts/job-request.js';

/**
 * What a script on several nodes needs, in the standard library: RANK, NODES, EPOCH, a `barrier()` that fails when a
 * peer has gone, `save`, `load` and `commit`. It runs in its output folder.
 */
const PRELUDE = `
import json, os, shutil, signal, socket, sys, time
RANK, NODES, EPOCH = (int(os.environ[name]) for name in ("BATON_NODE_RANK", "BATON_NODES", "BATON_EPOCH"))
os.chdir(os.environ["OUTPUT_DIR"])
master = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
if RANK == 0:
    server = socket.create_server(master)
    peers = [server.accept()[0] for _ in range(NODES - 1)]
else:
    peers = []
    while not peers:
        try:
            peers = [socket.create_connection(master)]
        except ConnectionRefusedError:
            time.sleep(0.01)

def barrier(flag=False):
    """Returns whether any rank raised the flag."""
    def hear(peer):
        word = peer.recv(1)
        if not word:
            raise RuntimeError("Connection closed by peer")
        return word == b"1"
    if RANK > 0:
        peers[0].sendall(b"1" if flag else b"0")
        return hear(peers[0])
    flag = any([hear(peer) for peer in peers]) or flag
    for peer in peers:
        peer.sendall(b"1" if flag else b"0")
    return flag

def save(path, value):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        json.dump(value, file)

def load(path, default=None):
    return json.load(open(path)) if os.path.exists(path) else default

def commit():
    open(os.environ["BATON_COMMIT_FILE"], "w").close()
    while os.path.exists(os.environ["BATON_COMMIT_FILE"]):
        time.sleep(0.005)

def forever():
    while True:
        time.sleep(1)
`;

export function ranksJob(body: string, request: JobRequest = {}): JobRequest {
  return { training_script: PRELUDE + body, nodes: 2, ...request };
}
