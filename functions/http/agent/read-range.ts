import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { parseMessage } from '../../../shared/protocol/control-link.js';
import { READ_RANGE_PATH, ReadRange } from '../../../shared/protocol/transfers.js';
import { readRange } from '../../agent/transfers/reads.js';
import { route } from '../../route.js';
import { withMessage } from './routes.js';

export const readRangeAsWorker = route({
  method: 'post',
  path: READ_RANGE_PATH,
  summary: "For joined workers that cannot reach S3: a range of one of an attempt's inputs",
  roles: WORKER_ROLES,
  body: 'binary',
  responses: { 200: ['application/octet-stream', 'application/json'] },
  handle: (input, deps) =>
    withMessage(input, deps, async (message, context) => {
      const reply = await readRange(parseMessage(ReadRange, 'read', message), context);
      if (reply.status !== 'done') return { status: 200, json: reply };
      // nginx would otherwise write most of it to a temporary file.
      const headers = { 'content-type': 'application/octet-stream', 'x-accel-buffering': 'no' };
      return { status: 200, headers, stream: reply.content };
    }),
});
