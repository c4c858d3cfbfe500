import { execFile, execFileSync } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { reservePort } from '../../infra/local/ports.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { canTest } from './abilities.js';
import { cleanEnv } from './baton.js';
import { installedOnce } from './installed-once.js';
import { PYTHON } from './python.js';
import { tempFolder } from './temp-folder.js';
import { TestProcess } from './test-process.js';
import { toolPath, UV } from './tools.js';

// moto's own `server` extra would bring the libraries of every other service too.
const PACKAGES = ['moto[ec2]==5.2.7', 'flask', 'flask-cors', 'awscli==1.46.3'];

/** A virtual environment with moto and the AWS CLI. */
async function installedMoto(): Promise<string> {
  const uv = await toolPath(UV);
  return installedOnce('moto-venv', PACKAGES.join(' '), (venv) => {
    execFileSync(uv, ['venv', '--quiet', '--python', PYTHON, venv], { stdio: 'pipe' });
    execFileSync(uv, ['pip', 'install', '--quiet', '--no-cache', '--python', venv, ...PACKAGES], {
      stdio: 'pipe',
    });
  });
}

export async function canHaveMoto(): Promise<boolean> {
  return canTest('moto', await installedMoto().then(() => null, messageOf));
}

/** A mock of AWS on loopback. With its `env`, the AWS CLI knows no other endpoint and no real credentials. */
export async function startMoto() {
  const bin = join(await installedMoto(), 'bin');
  const { port } = await reservePort();
  const url = `http://127.0.0.1:${port}`;
  const home = tempFolder({
    moto_recording: '',
    credentials: '[baton-pool]\naws_access_key_id = testing\naws_secret_access_key = testing\n',
  });
  const env = {
    PATH: [bin, process.env.PATH].join(delimiter),
    AWS_ENDPOINT_URL: url,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_SHARED_CREDENTIALS_FILE: join(home, 'credentials'),
    AWS_CONFIG_FILE: join(home, 'no-config'),
    AWS_PROFILE: 'baton-pool',
    AWS_DEFAULT_REGION: 'us-east-1',
    // Python would otherwise compile the CLI anew at each of its starts.
    PYTHONDONTWRITEBYTECODE: '',
    no_proxy: '*',
  };
  const server = new TestProcess('moto', [join(bin, 'moto_server'), '-H', '127.0.0.1', '-p', `${port}`], {
    env: { ...cleanEnv(), ...env, MOTO_EC2_LOAD_DEFAULT_AMIS: 'false' },
    cwd: home,
  });
  await server.untilOutput(/Running on/);
  await fetch(`${url}/moto-api/recorder/start-recording`, { method: 'POST' });

  /** The parameters of each call of this action so far, also those that moto makes nothing of. */
  async function callsOf(action: string): Promise<Record<string, string>[]> {
    const recording = await (await fetch(`${url}/moto-api/recorder/download-recording`)).text();
    return (recording.match(/.+/g) ?? [])
      .map((line) => JSON.parse(line))
      .map(({ body, body_encoded }) => (body_encoded ? atob(body) : body))
      .map((form) => Object.fromEntries(new URLSearchParams(form)))
      .filter(({ Action }) => Action === action);
  }

  /** Runs the AWS CLI, and parses what it prints. */
  async function aws<Answer>(...args: string[]): Promise<Answer> {
    const options = { env: { ...cleanEnv(), ...env } };
    return JSON.parse((await promisify(execFile)('aws', [...args, '--output', 'json'], options)).stdout);
  }
  return { url, env, aws, callsOf, stop: () => server.kill() };
}

export type Moto = Awaited<ReturnType<typeof startMoto>>;
