import { type Reply, scriptBeside } from '../script.js';

export const advanceHeadStart = scriptBeside<
  { generation: string; checked: string[]; found_loss: boolean },
  Reply<'done', { wanted: { job_id: string; depends_on?: string }[] }> | Reply<'over'>
>(import.meta.url);
