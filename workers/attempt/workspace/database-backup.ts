import { join } from 'node:path';
import { randomToken } from '../../../shared/contracts/ids.js';
import { removeTree } from '../../disk/folders.js';
import type { AttemptProcesses } from './attempt-processes.js';

/** Runs in the script's own sandbox, since the file is the script's. Returns the copy, or null if none could be made. */
export async function backUpDatabase(processes: AttemptProcesses, database: string): Promise<string | null> {
  const { python, toolsDir } = processes.launcher;
  const copy = join(processes.folder, 'run', `database-${randomToken()}`);
  const paths = [join(toolsDir, 'back_up_database.py'), database, copy].map((path) => processes.seen(path));
  if (await processes.runBeside([python.executable, '-I', '-S', ...paths])) return copy;
  await Promise.all([copy, `${copy}-journal`].map(removeTree));
  return null;
}
