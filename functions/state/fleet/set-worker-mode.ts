import type { WorkerMode } from '../../../shared/contracts/states.js';
import { type Reply, scriptBeside } from '../script.js';

export const setWorkerMode = scriptBeside<
  { worker_id: string; incarnation: string; mode: WorkerMode; commands: number },
  Reply<'done' | 'draining' | 'changed' | 'gone'>
>(import.meta.url);
