import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { installScript } from '../../install/script.js';
import { route } from '../../route.js';

export const getScript = route({
  method: 'get',
  path: '/install.sh',
  summary: 'The script that installs this very Baton on a node, and starts a worker',
  roles: WORKER_ROLES,
  responses: { 200: ['text/x-shellscript'] },
  async handle() {
    const script = Buffer.from(await installScript());
    // With its length known, a script that was cut short does not pass for a whole one.
    const headers = { 'content-type': 'text/x-shellscript', 'content-length': String(script.length) };
    return { status: 200, headers, stream: [script] };
  },
});
