import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import type { BatonOptions } from '../../support/baton.js';
import type { Cluster } from '../../support/cluster.js';

/** Answers each connection with all that it was sent, but only once the caller has closed its half. */
const MIRROR = `
import socketserver
class Mirror(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read())
socketserver.ThreadingTCPServer.request_queue_size = 128
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Mirror)
print("listening on", server.server_address[1], flush=True)
server.serve_forever()
`;

export async function startMirror(cluster: Cluster, request: JobRequest) {
  const id = await cluster.submit({ training_script: MIRROR, ...request });
  const [, port] = /listening on (\d+)/.exec(await cluster.untilLog(id, /listening on \d+/)) ?? [];
  return { id, port: Number(port) };
}

export async function startForward(cluster: Cluster, id: string, port: number, options?: BatonOptions) {
  const forward = cluster.spawn(['forward', id, `0:${port}`, '--json'], options);
  onTestFinished(async () => void (await forward.kill()));
  const [line] = await forward.untilOutput(/^\{.*\}$/m);
  return Object.assign(forward, { port: JSON.parse(line).local_port as number });
}

export async function connectTo(port: number): Promise<Socket> {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true });
  await once(socket, 'connect');
  return socket;
}

export async function mirrored(port: number, bytes: Buffer | string): Promise<Buffer> {
  return Buffer.concat(await (await connectTo(port)).end(bytes).toArray());
}
