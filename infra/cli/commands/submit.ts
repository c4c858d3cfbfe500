import type { Command } from 'commander';
import { shellWord } from '../../../shared/runtime/shell-quoting.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { addJobFlags } from '../requests/job-flags.js';
import { planOf, printPlan } from '../requests/plan.js';
import { send } from '../requests/send.js';
import { note, print, printJson } from '../terminal.js';

export function define(command: Command): void {
  addJobFlags(command).optionsGroup('Options:').option('--json', 'print JSON');
  addApiFlags(command).action(async (_, { dryRun, json }: { dryRun?: boolean; json?: boolean }) => {
    const plan = await planOf(command);
    if (dryRun) return printPlan(plan, json);
    const ids = (await send(clientOf(command), plan)).map(({ id }) => id);
    const group = plan.jobs[0]?.request.group ?? null;
    if (json) return printJson({ ...(ids.length === 1 && { job_id: ids[0] }), job_ids: ids, group });
    print(ids.join('\n'));
    if (ids.length > 1 && group) {
      note(`Wait for them with: baton wait --group ${shellWord(group)}`);
      note(`See them side by side with: baton compare ${shellWord(group)}`);
    } else if (ids.length === 1 && process.stdout.isTTY) note(`Follow it with: baton logs -f ${ids[0]}`);
  });
  addExamples(
    command,
    'baton submit train.py --gpus 1 --dataset data.zip --secret HF_TOKEN',
    'baton submit . --gpus 4 -- torchrun --standalone --nproc-per-node 4 train.py',
    'baton submit train.py --sweep lr=1e-3,1e-4 --sweep batch=32,64',
    'baton submit evaluate.py --after k3f9',
    'baton submit -f job.yaml --dry-run',
  );
}
