import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BATON_MAIN } from './baton.js';
import { tempFolder } from './temp-folder.js';

// Each command notes its call, and then runs the hook that a test may have put there.
const noted = (name: string) =>
  `echo "$BATON_WORKER_ID" >> ${name}.calls; env > ${name}.env; [ ! -e ${name}.hook ] || . ./${name}.hook`;

/** Pools whose machines are files in a folder. With `workers`, each also runs a real worker, whose pid the file holds. */
export class LocalPools {
  readonly folder = tempFolder();
  readonly file = join(this.folder, 'pools.yaml');

  constructor(pools: object[], { joinUrl = 'http://127.0.0.1:9', workers = false } = {}) {
    mkdirSync(join(this.folder, 'machines'));
    const worker = `"${process.execPath}" "${BATON_MAIN}" worker --sandbox none --work-dir "work/$BATON_WORKER_ID"`;
    const make = workers
      ? `${worker} > "$BATON_WORKER_ID.log" 2>&1 & echo $! > "machines/$BATON_WORKER_ID"`
      : 'echo "$BATON_TOKEN" > "machines/$BATON_WORKER_ID"';
    const end = workers
      ? '[ ! -e "machines/$BATON_WORKER_ID" ] || kill -9 "$(cat "machines/$BATON_WORKER_ID")"'
      : ':';
    const commands = {
      start: `${noted('start')}; ${make}; [ ! -e started.hook ] || . ./started.hook`,
      stop: `${noted('stop')}; ${end}; rm -f "machines/$BATON_WORKER_ID"`,
      list: `${noted('list')}; ls machines`,
    };
    const all = pools.map((pool) => ({ name: 'local', join_url: joinUrl, max: 2, ...commands, ...pool }));
    writeFileSync(this.file, JSON.stringify({ pools: all }));
  }

  /** The ids of those that exist. */
  get machines(): string[] {
    return readdirSync(join(this.folder, 'machines'));
  }

  /** The worker's id in each call so far. */
  callsOf(command: 'start' | 'stop' | 'list'): string[] {
    return this.read(`${command}.calls`).split('\n').slice(0, -1);
  }

  read(path: string): string {
    return existsSync(join(this.folder, path)) ? readFileSync(join(this.folder, path), 'utf8') : '';
  }

  /** Undefined removes it. */
  write(path: string, text: string | undefined): void {
    if (text === undefined) rmSync(join(this.folder, path), { force: true });
    else writeFileSync(join(this.folder, path), text);
  }

  /** Ends machines without notice. Their workers are in sessions of their own, and so outlive a test's control planes. */
  killWorkers(ids = this.machines): void {
    for (const id of ids) {
      try {
        const pid = Number(this.read(`machines/${id}`));
        if (pid > 0) process.kill(pid, 'SIGKILL');
      } catch {}
      this.write(`machines/${id}`, undefined);
    }
  }
}
