import { meetMembers } from '../state/attempts/meet-members.js';
import type { Handler } from './authority/context.js';

export const meet: Handler<'meet'> = ({ task: { job_id, fence, rank }, point }, { deps }) =>
  meetMembers(deps.redis, { job_id, fence, point: rank === 0 ? point : undefined });
