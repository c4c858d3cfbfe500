import { type Reply, scriptBeside } from '../script.js';

export const saveReservations = scriptBeside<
  { reservations: { worker_id: string; job_id: string }[] },
  Reply<'done'>
>(import.meta.url);
