import { type Reply, scriptBeside } from '../script.js';

export const endWrite = scriptBeside<
  {
    job_id: string;
    rank: number;
    object: string;
    writer: string;
    exists: boolean;
    failure?: string | undefined;
  },
  Reply<'done'>
>(import.meta.url);
