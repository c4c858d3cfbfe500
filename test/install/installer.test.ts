import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { installLine } from '../../infra/cli/install-line.js';
import { singleQuoted } from '../../shared/runtime/shell-quoting.js';
import { ADMIN_TOKEN } from '../support/access.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { tempFolder } from '../support/temp-folder.js';
import { listening, startWebProxy } from '../support/web-proxy.js';
import { withSmallDisk } from '../support/worker-machines.js';
import { bareMachine, INSTALL_LINE } from './bare-machine.js';

const WITH_NODE = { programs: { node: process.execPath } };
let cluster: Cluster;
let [token, line, script] = ['', '', ''];
let packed: Buffer;

const cli = (...args: string[]) => cluster.cli(args, { env: { BATON_TOKEN: ADMIN_TOKEN } });
const offer = () => JSON.parse(/^head='(.*)'$/m.exec(script)?.[1] ?? '');

beforeAll(async () => {
  cluster = await startCluster({ workers: 0, env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } });
  const { stdout, stderr } = await cli('tokens', 'create', 'friend', '--role', 'guest');
  [token, line] = [stdout.trim(), INSTALL_LINE.exec(stderr)?.[0] ?? ''];
  script = await (await cluster.ok('GET', '/install.sh')).text();
  packed = Buffer.from(await (await cluster.ok('GET', `/install/${offer().package.sha256}`)).arrayBuffer());
});
afterAll(() => cluster?.stop());

/** Stands for a head below the path /baton. It gives `text` as the script, and the `downloads` in turn. */
async function lineOfStandIn(text: string, downloads: (Buffer | 'cut')[], hashed = text): Promise<string> {
  const server = await listening(
    createServer(({ url }, response) => {
      if (url === '/baton/install.sh') return response.end(text);
      const download = url?.startsWith('/baton/install/') && downloads.shift();
      if (download !== 'cut') return download ? response.end(download) : response.writeHead(404).end();
      return response.write(packed.subarray(0, 1000), () => response.destroy());
    }),
  );
  onTestFinished(() => void server.close());
  return installLine(`http://127.0.0.1:${server.port}/baton`, token, hashed);
}

describe('the line', () => {
  it("comes again for a worker's token, and never holds an admin's", async () => {
    expect((await cli('tokens', 'line', '--token', token)).stdout).toBe(`${line}\n`);
    expect(await cli('tokens', 'line')).toMatchObject({ code: 1, stdout: '' });
  });

  it('runs nothing of a script with another hash', async () => {
    const changed = script.replace('set -eu', 'echo ran; set -eu');
    expect(await bareMachine().run(await lineOfStandIn(changed, [], script))).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^Not run: install.sh has another hash.*get a new line.\n$/),
    });
  });

  it('says that a token is wrong, as does a saved script', async () => {
    const saved = `/bin/sh ${tempFolder({ 'install.sh': script })}/install.sh`;
    const env = { BATON_JOIN_URL: `${cluster.url}/`, BATON_TOKEN: 'mis"typed\\' };
    for (const command of [line.replace(token, 'mistyped'), saved]) {
      expect(await bareMachine().run(command, env)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('This token is not valid here'),
      });
    }
  });
});

describe('the script', () => {
  it('installs nothing of a package with another hash', async () => {
    const plain = gunzipSync(packed);
    plain.write('changed', 2000);
    for (const download of [gzipSync(plain, { level: 0 }), Buffer.from('<html>Please sign in</html>')]) {
      const machine = bareMachine(WITH_NODE);
      const { code, stderr } = await machine.run(await lineOfStandIn(script, [download]));
      expect([code, stderr]).toEqual([1, expect.stringContaining('does not have the hash')]);
      expect(machine.installed()).toEqual([]);
    }
  });

  it('downloads once for many at once, outlasts a cut, and repairs what has lost a file', async () => {
    const machine = bareMachine(WITH_NODE);
    const downloads: (Buffer | 'cut')[] = ['cut', packed];
    const install = `${await lineOfStandIn(script, downloads)} --install-only`;
    const launcher = join(machine.folder, 'bin/baton');
    for (const result of await Promise.all([1, 2, 3, 4].map(() => machine.run(install))))
      expect(result).toMatchObject({ code: 0, stdout: `${launcher}\n` });
    const name = `baton-${offer().package.sha256.slice(0, 16)}`;
    expect(machine.installed().sort()).toEqual([name, 'bin']);

    const root = join(machine.folder, name);
    rmSync(join(root, offer().main));
    downloads.push(packed);
    expect((await machine.run(install)).code).toBe(0);
    expect((await machine.run(`${singleQuoted(launcher)} --version`)).stdout).toContain(offer().version);
  });

  it("says what to install if its own Node is too old and the head's is for another processor", async () => {
    const forOther = script.replace(`"machine":"${offer().node.machine}"`, '"machine":"sparc64"');
    const machine = bareMachine({ programs: { node: '#!/bin/sh\necho v18.19.0\n' } });
    const { code, stderr } = await machine.run(await lineOfStandIn(forOther, []));
    expect(code).toBe(1);
    expect(stderr).toMatch(/node is too old \(v18.19.0\).*is for sparc64. Install Node 20.19 or later/);
  });

  it("tries the head's Node, and passes on why it does not run", async () => {
    const node = Buffer.from('#!/bin/sh\necho "version GLIBC_2.28 not found" >&2; exit 1\n');
    const sha256 = createHash('sha256').update(node).digest('hex');
    const text = script.replace(offer().node.sha256, sha256);
    const { code, stderr } = await bareMachine().run(await lineOfStandIn(text, [gzipSync(node)]));
    expect(code).toBe(1);
    expect(stderr).toMatch(/has no Node.*does not run here: version GLIBC_2.28 not found. Install Node/);
  });

  const disk = tempFolder();
  const wrapper = withSmallDisk(disk, 12);
  it.runIf(wrapper)('names a full disk, and leaves nothing on it', async () => {
    const machine = bareMachine({ ...WITH_NODE, wrapper: wrapper ?? [] });
    const { stdout, stderr } = await machine.run(`${line}; echo $?; /bin/ls -A ${disk}`, {
      BATON_INSTALL_DIR: disk,
    });
    expect(stderr).toContain(`Cannot install into ${disk}: No space left on device`);
    expect(stdout).toBe('1\n.lock\n');
  });
});

it('the package comes whole through a proxy, and as a head gives the same script until its files are replaced', async () => {
  const machine = bareMachine(WITH_NODE);
  const proxy = await startWebProxy('ada:secret', 0);
  onTestFinished(() => void proxy.close());
  const env = { http_proxy: `http://ada:secret@127.0.0.1:${proxy.port}` };
  expect((await machine.run(`${line} --install-only`, env)).code).toBe(0);
  expect(proxy.asked.join()).toContain(offer().package.sha256);
  const root = join(machine.folder, `baton-${offer().package.sha256.slice(0, 16)}`);
  expect(readdirSync(join(root, 'node_modules'))).not.toContain('typescript');

  // Some packages are loaded only for a kind of input, or of credentials for S3.
  const list = join(root, 'dist/for-nodes.json');
  const providers = readdirSync(join(root, 'node_modules/@aws-sdk')).filter((name) => /provider/.test(name));
  const names = [
    ...JSON.parse(readFileSync(list, 'utf8')).packages,
    ...providers.map((name) => `@aws-sdk/${name}`),
  ];
  const imports = names.map((name) => `import '${name}';`).join('');
  execFileSync(process.execPath, ['--input-type=module', '-e', imports], { cwd: root });

  const { api } = await cluster.startServe({ main: join(root, offer().main) });
  expect(await (await api.ok('GET', '/install.sh')).text()).toBe(script);
  await expect(api.ok('GET', `/install/${'0'.repeat(64)}`)).rejects.toThrow(/404.*get a new line/);
  writeFileSync(list, readFileSync(list, 'utf8').replace('"sources":"', '"sources":"newer'));
  await expect(api.ok('GET', '/install.sh')).rejects.toThrow(/409.*Restart the head/);
});
