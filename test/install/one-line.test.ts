import { execFileSync } from 'node:child_process';
import { readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { failureOf } from '../support/abilities.js';
import { Api } from '../support/api.js';
import { baton, QUICK_SETTINGS } from '../support/baton.js';
import { canMakeNetworks, startNetwork } from '../support/networks.js';
import { tempFolder } from '../support/temp-folder.js';
import { bareMachine, INSTALL_LINE } from './bare-machine.js';

/** Root can enter the network as another user. Anyone else is root there only in name. */
function withoutRoot(wrapper: string[]): string[] {
  const asNobody = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];
  const entering = [...wrapper.filter((word) => word !== '--user'), ...asNobody];
  return failureOf([...entering, 'true']) ? wrapper : entering;
}

it.runIf(canMakeNetworks())(
  'the line that "baton up --host" prints turns a machine without Node into a worker',
  async () => {
    const network = await startNetwork();
    const machine = bareMachine({ wrapper: withoutRoot((await network.addNode()).wrapper) });
    const dataDir = tempFolder();
    const up = baton(['up', '--host', '0.0.0.0', '--workers', '0', '--data-dir', dataDir], {
      wrapper: network.onHead,
      env: QUICK_SETTINGS,
    });
    onTestFinished(async () => void (await Promise.all([up.kill(), network.stop()])));
    const [line] = await up.untilOutput(INSTALL_LINE);
    const tokenIn = (file: string) => readFileSync(join(dataDir, file), 'utf8').trim();
    const api = new Api(await network.reachHead(8080), tokenIn('admin-token'));

    const shell = machine.start(`${line} --id 'bare-1' --slots 3`);
    await shell.untilOutput(/Worker bare-1 is ready/);
    expect(shell.stderr).toMatch(/Downloading Node.*baton-install\/bin\/baton.*Jobs will have no sandbox/s);
    const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
    expect(await api.workers()).toMatchObject([{ worker_id: 'bare-1', version, slots: 3 }]);

    const id = await api.submit('import os; open(os.environ["OUTPUT_DIR"] + "/model", "w").write("trained")');
    await api.untilJob(id, 'COMPLETED');
    expect(String((await api.artifact(id)).model)).toBe('trained');

    // The process that the line started has become the worker, so a signal drains it.
    const pid = Number(readFileSync(`/proc/${shell.pid}/task/${shell.pid}/children`, 'utf8'));
    expect(readlinkSync(`/proc/${pid}/exe`)).toContain(machine.folder);
    expect(execFileSync('ps', ['-eww', '-o', 'args']).toString()).not.toContain(tokenIn('join-token'));
    expect(failureOf(['grep', '-rqF', tokenIn('join-token'), machine.around])).not.toBeNull();
    process.kill(pid, 'SIGTERM');
    expect((await shell.exited).code).toBe(0);
  },
);
