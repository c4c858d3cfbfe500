import { type Reply, scriptBeside } from '../script.js';

export const noteUnbundled = scriptBeside<{ job_ids: string[] }, Reply<'done'>>(import.meta.url);
