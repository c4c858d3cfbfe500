// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are a job's own references
import { expect, test } from 'vitest';
import { checkTorchrun } from '../../../functions/http/requests/torchrun/check-torchrun.js';
import { planned, plannedFile } from '../../support/planned.js';

function refusalOf(command: string | string[], fields = {}): string | undefined {
  const words = typeof command === 'string' ? command.split(' ') : command;
  try {
    checkTorchrun({ command: words, env: {}, nodes: 2, min_nodes: null, ...fields });
  } catch (error) {
    return error.message;
  }
}

test('a refusal names all that is to be removed', () => {
  expect(refusalOf('torchrun --standalone --nnodes=1 --nproc-per-node 8 train.py')).toBe(
    `command runs on 2 nodes, but torchrun's "--standalone" makes each node a run of its own, and "--nnodes=1" makes each node a run of its own. Remove them: Baton tells torchrun the number of nodes, each one's rank and where they meet.`,
  );
});

test.for([
  ['--standalone', '/opt/venv/bin/torchrun --nproc_per_node 2 --standalone train.py'],
  ['--stand', 'torchrun --no-python --stand ./train'],
  ['--standalone', 'torchrun -r 3 -t3 --role x -m --standalone pkg.train'],
  ['--standalone', 'python3.12 -u -X dev -m torch.distributed.run --standalone train.py'],
  ['--nnodes 1', 'python -mtorch.distributed.launch --use_env --nnodes 1 train.py'],
  ['--standalone', 'env -u X A=/b/c.py uv run --python python3.12 --with torch torchrun --standalone t.py'],
  ['--standalone', 'uv run -m torch.distributed.run --standalone train.py'],
  ['--nn=3', 'torchrun --nnodes 2 --nn=3 train.py'],
  ['--nnodes 1:4', 'torchrun --nnodes 1:4 train.py'],
  ['--node_rank=0', 'torchrun --nnodes 2 --node_rank=0 train.py'],
  ['--master_addr localhost', 'torchrun --master_addr localhost train.py'],
  ['--master-a 10.0.0.5', 'torchrun --master-a 10.0.0.5 train.py'],
  ['--rdzv-endpoint head:29400', 'torchrun --rdzv-endpoint head:29400 train.py'],
  ['--rdzv_endpoint=localhost:0', 'torchrun --rdzv_backend=c10d --rdzv_endpoint=localhost:0 train.py'],
  ['--rdzv-endpoint [::1]:${P}', 'torchrun --rdzv-backend c10d --rdzv-endpoint [::1]:${P} train.py'],
  ['--rdzv-backend c10d', 'torchrun --rdzv-backend c10d train.py'],
  ['PET_NNODES=1', 'env PET_NNODES=1 torchrun train.py'],
  ['PET_NODE_RANK=0', ['sh', '-c', 'PET_NODE_RANK="0" torchrun train.py']],
  [
    '--standalone',
    ['bash', '-eo', 'pipefail', '-lc', 'cd x && exec torchrun \\\n "--standalone" t.py | tee log'],
  ],
  ['--standalone', ['env', 'bash', '-c', `for n in 1 2; do sh -c 'time torchrun --standalone t.py'; done`]],
  ['--standalone', ['bash', '-c', 'echo $BATON_NODE_RANK && torchrun --standalone t.py']],
] as const)('%s is refused in %s', ([named, command]) => {
  expect(refusalOf(command)).toContain(`"${named}"`);
  expect(refusalOf(command, { nodes: 1 })).toBeUndefined();
});

test.for([
  ['torchrun train.py --standalone --nnodes 1'],
  ['torchrun --nproc-per-node 2 -m pkg.train --standalone'],
  ['torchrun --no_python ./train --node-rank 0'],
  ['torchrun -- train.py --standalone'],
  ['torchrun --nnodes 2 --master-port 1234 train.py'],
  ['torchrun --nnodes=${BATON_NODES} --node-rank ${BATON_NODE_RANK} --master-addr ${MASTER_ADDR} train.py'],
  ['torchrun --rdzv-backend c10d --rdzv-endpoint ${MASTER_ADDR}:29400 --nnodes 1:4 --node-rank 0 train.py'],
  ['torchrun --rdzv-backend etcd-v2 --rdzv-endpoint localhost:2379 train.py'],
  ['env PET_NNODES=1 PET_STANDALONE=0 torchrun --nnodes 2 train.py'],
  ['python train.py torchrun --standalone'],
  ['uv run train.py torchrun --standalone'],
  [['bash', '-c', 'echo torchrun --standalone # torchrun --standalone\ntorchrun --nnodes "$N" t.py']],
  [['bash', '-c', 'torchrun t.py; if [ "$BATON_NODE_RANK" = 0 ]; then torchrun --standalone eval.py; fi']],
  [['bash', 'run.sh', '-c', 'torchrun --standalone']],
  [['bash', '-c', 'torchrun "never closed']],
  [['bash', '-c', `${'$('.repeat(20_000)}torchrun`]],
] as const)('command %# is accepted', ([command]) => {
  expect(refusalOf(command)).toBeUndefined();
});

test('an elastic job takes no fixed number of nodes, and env counts where Baton does not override it', () => {
  expect(refusalOf('torchrun --nnodes 2 t.py', { min_nodes: 1 })).toMatch(/on 1 to 2 nodes.*"--nnodes 2"/);
  expect(refusalOf('torchrun t.py', { env: { PET_STANDALONE: '1' } })).toContain('"PET_STANDALONE=1"');
  expect(refusalOf('torchrun t.py', { env: { PET_NNODES: '1' } })).toBeUndefined();
});

test("a job file's shell text is still seen through once the CLI has wrapped it", async () => {
  const command = "echo '${HOME}'\ntorchrun --standalone train.py";
  const { request } = await plannedFile({ nodes: 2, command, resume_args: '--resume' });
  expect(refusalOf(request.command)).toContain('"--standalone"');
});

test("the nodes' variables pass the CLI as typed, with no warning", async () => {
  const words = [
    'launch',
    '${BATON_NODES}',
    '${BATON_NODE_RANK}',
    '${BATON_NODE_ADDRESSES}',
    '${MASTER_ADDR}',
  ];
  const { request, notes } = await planned(['.', '--nodes=4', '--min-nodes=2', '--', ...words], {
    't.py': '1',
  });
  expect([request, notes]).toMatchObject([{ nodes: 4, min_nodes: 2, command: words }, []]);
});
