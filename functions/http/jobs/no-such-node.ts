import { ApiError } from '../../api-error.js';

/** `what` is the job or the attempt, which has so many nodes. */
export function noSuchNode(what: string, nodes: number, asked: number): ApiError {
  const ranks = nodes === 1 ? 'only node 0' : `nodes 0 ${nodes === 2 ? 'and' : 'to'} ${nodes - 1}`;
  return new ApiError(404, 'node_not_found', `${what} has no node ${asked}. It has ${ranks}.`);
}
