import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { installedOnce } from './installed-once.js';

const PACKAGES = ['munge', 'slurm-client', 'slurmctld', 'slurmd', 'slurm-wlm-basic-plugins'];

const run = (program: string, args: string[], cwd: string) =>
  execFileSync(program, args, { cwd, encoding: 'utf8', stdio: 'pipe' });

/** Debian's Slurm, and the libraries of it that this machine lacks. Installing it would start system daemons. */
export function unpackedSlurm(): Promise<string> {
  return installedOnce('slurm', PACKAGES.join(' '), (root) => {
    const plan = run('apt-get', ['install', '--simulate', '--no-install-recommends', ...PACKAGES], root);
    const missing = plan.match(/(?<=^Inst )\S+/gm) ?? [];
    run('apt-get', ['download', '-qq', ...new Set([...PACKAGES, ...missing])], root);
    for (const archive of readdirSync(root)) {
      run('dpkg', ['--extract', archive, '.'], root);
      rmSync(join(root, archive));
    }
    // Installing would make these links. A daemon reads parts of the configuration only under its proper name.
    for (const daemon of ['slurmctld', 'slurmd', 'slurmstepd'])
      symlinkSync(`${daemon}-wlm`, join(root, 'usr/sbin', daemon));
  });
}
