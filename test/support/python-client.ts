import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { randomToken } from '../../shared/contracts/ids.js';
import type { Role } from '../../shared/contracts/states.js';
import { ADMIN_TOKEN, NO_BACKENDS, withNewToken } from './access.js';
import { cleanEnv, USUAL_HEARTBEAT } from './baton.js';
import { type Cluster, type ServeProcess, startCluster } from './cluster.js';
import { installedOnce } from './installed-once.js';
import { QUICK_PYTHON } from './python.js';
import { startProxy, type TcpProxy } from './tcp-proxy.js';
import { TestProcess } from './test-process.js';
import { toolPath, UV } from './tools.js';

export const PYTHON_TESTS = fileURLToPath(new URL('../python', import.meta.url));
const REQUIREMENTS = join(PYTHON_TESTS, 'requirements.txt');
const SHARED_WORKER = 'w1';

/** A Python with pytest and the client's dependencies. TEST_CLIENT_PYTHON names another, such as a 3.9. */
export async function clientPython(): Promise<string> {
  if (process.env.TEST_CLIENT_PYTHON) return process.env.TEST_CLIENT_PYTHON;
  const uv = await toolPath(UV);
  const contents = QUICK_PYTHON + readFileSync(REQUIREMENTS, 'utf8');
  const venv = await installedOnce('python-client-venv', contents, (folder) => {
    const install = ['pip', 'install', '--quiet', '--no-cache', '--compile-bytecode', '-r', REQUIREMENTS];
    execFileSync(uv, ['venv', '--quiet', '--python', QUICK_PYTHON, folder], { stdio: 'pipe' });
    execFileSync(uv, [...install, '--python', folder], { stdio: 'pipe' });
  });
  return join(venv, 'bin', 'python');
}

/** What test/python/rig.py can ask for. */
function actionsOn(cluster: Cluster, link: TcpProxy) {
  const serve = () => cluster.serveProcesses.at(-1) as ServeProcess;
  const token = async (name: string, role: Role) => (await withNewToken(cluster, name, role)).token;
  return {
    token,
    async startWorker(args: string[], isGuest: boolean, env: NodeJS.ProcessEnv) {
      const asGuest = isGuest && {
        ...NO_BACKENDS,
        BATON_JOIN_URL: cluster.url,
        BATON_TOKEN: await token(`guest-${randomToken()}`, 'guest'),
      };
      return (await cluster.startWorker({ args, env: { ...asGuest, ...env } })).id;
    },
    killWorker: (id: string) => cluster.worker(id).kill(),
    killControlPlane: () => serve().kill(),
    restartControlPlane: async () => void (await serve().restart()),
    linkUrl: () => link.via(cluster.url),
    link: (fault: 'cut' | 'refuse' | 'stall' | 'stallReplies' | 'heal') => link[fault](),
    async restore() {
      await link.heal();
      if (!serve().running) await serve().restart();
      const others = cluster.workerProcesses.filter(({ id }) => id !== SHARED_WORKER);
      await Promise.all(others.map((worker) => worker.kill()));
      if (!cluster.worker(SHARED_WORKER).running) await cluster.worker(SHARED_WORKER).restart();
    },
  };
}

/** A cluster, and a server on loopback through which Python tests break and mend it. */
export async function startPythonRig(env: NodeJS.ProcessEnv = {}) {
  const python = await clientPython();
  const cluster = await startCluster({
    workers: 0,
    env: { ...USUAL_HEARTBEAT, BATON_ADMIN_TOKEN: ADMIN_TOKEN, BATON_PYTHON: python, ...env },
  });
  await cluster.startWorker({ args: ['--slots', '4'] });
  const link = await startProxy(Number(new URL(cluster.url).port));
  const actions = actionsOn(cluster, link);
  const control = createServer(async (request, response) => {
    try {
      const action = actions[request.url?.slice(1) as keyof typeof actions];
      response.end(JSON.stringify((await Reflect.apply(action, null, (await json(request)) as [])) ?? null));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  });
  // Closing an idle connection would race with the next request on it.
  control.keepAliveTimeout = 0;
  await once(control.listen(0, '127.0.0.1'), 'listening');

  /** Runs the tests of one folder of test/python. */
  async function pytest(folder: string, variables: NodeJS.ProcessEnv = {}) {
    const child = new TestProcess('pytest', [python, '-m', 'pytest', folder], {
      cwd: PYTHON_TESTS,
      env: {
        ...cleanEnv(),
        BATON_URL: cluster.url,
        BATON_TOKEN: ADMIN_TOKEN,
        TEST_CONTROL_URL: `http://127.0.0.1:${(control.address() as AddressInfo).port}`,
        PYTHONPATH: fileURLToPath(new URL('../../infra/python', import.meta.url)),
        // Python would otherwise compile the client and its tests anew at each of its starts.
        PYTHONDONTWRITEBYTECODE: '',
        ...variables,
      },
    });
    return { code: (await child.exited).code, output: child.output };
  }

  async function stop(): Promise<void> {
    control.close();
    await Promise.all([link.stop(), cluster.stop()]);
  }
  return { cluster, pytest, stop };
}

export type PythonRig = Awaited<ReturnType<typeof startPythonRig>>;
