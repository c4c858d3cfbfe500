import { scriptBeside } from '../script.js';

export const readIncarnation = scriptBeside<
  { worker_id: string },
  { incarnation?: string; joined_with?: string }
>(import.meta.url);
