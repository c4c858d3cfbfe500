// biome-ignore-all lint/suspicious/noTemplateCurlyInString: jobs name their variables this way
import { afterAll, beforeAll, expect, test } from 'vitest';
import { timeLost } from '../../../shared/contracts/attempt-times.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { SANDBOXES } from '../../support/test-node.js';
import { PRELUDE } from './helpers.js';

type Case = [verdict: string, script: string, request?: JobRequest];

const CASES: Record<string, Case> = {
  'reads its weights': ['loaded', 'again and load("model.pt"); save("model.pt")'],
  'maps its weights': [
    'loaded',
    'import mmap\nif again: mmap.mmap(os.open("model.pt", os.O_RDONLY), 0, prot=mmap.PROT_READ)\nelse: save("model.pt")',
  ],
  'removes its save just after reading it': [
    'loaded',
    'if again: load("step_4/model.bin"); os.remove("step_4/model.bin")\nsave(f"step_{8 if again else 4}/model.bin")',
  ],
  'reads them in another process': [
    'loaded',
    'again and os.system("cat last.ckpt >/dev/null"); save("last.ckpt")',
  ],
  'saves step 0 and its settings before it loads': [
    'loaded',
    'save("config.json"); save("epoch_0.pt"); commit()\nif again: time.sleep(2.5); load("epoch_3.pt")\nelse: save("epoch_3.pt")',
  ],
  'keeps its state in a small file': [
    'loaded',
    'again and load("counter"); save("counter", 3); save("train.log")',
  ],
  'never loads': ['started_over', 'save("model.pt")'],
  'replaces its save by a rename': [
    'started_over',
    'save("next", 2 << 20); os.rename("next", "model.safetensors")',
  ],
  'reads only its settings': [
    'started_over',
    'again and load("args.json"); save("args.json", 80); save("weights.pth")',
  ],
  'saves in a dated folder': [
    'started_over',
    'save(f"runs/2026-03-0{1 + again}/1{2 + again}-30-59/epoch={1 if again else 7}-loss=0.{3 + again}1.ckpt")',
  ],
  'loads only a download': [
    'started_over',
    'load("resnet18.pth") if again else (save("resnet18.pth"), time.sleep(2.2))\nsave("checkpoint.pth.tar")',
  ],
  'lacks the file that resume_args names': [
    'started_over',
    'assert not sys.argv[1:]; save("model.pt")',
    { resume_args: ['--resume', '${latest:*.ckpt}'] },
  ],
  'skips the fold that is done': ['unknown', 'save(f"fold_{1 + again}/model.pt")'],
  'has its save read by the setup command': [
    'unknown',
    'save("model.pt")',
    { setup_command: 'cat "$OUTPUT_DIR"/* >/dev/null 2>&1 || true' },
  ],
  'writes only a log': ['unknown', 'save("train.log")'],
  'is given its newest save': [
    'loaded',
    'if again: print("given", *(os.path.relpath(word) for word in sys.argv[1:])); load(sys.argv[1])\n' +
      'else: save("ckpt_10.pt"); save("ckpt_9.pt"); save("step_400/a.bin"); save("step_90/a.bin"); save("x ${JOB_ID}.pt")',
    {
      resume_args: [
        '${latest:ckpt_*.pt}',
        '${BATON_LATEST_CHECKPOINT}',
        '${latest:${OUTPUT_DIR}/step_*/a.bin}',
        '${latest:x*}',
      ],
    },
  ],
  'saves on and on from the start': [
    'started_over',
    'for step in range(5 if again else 1): save("model.pt"); commit()',
    { keep_checkpoints: 1 },
  ],
};

let cluster: Cluster;
const ids: Record<string, string> = {};

beforeAll(async () => {
  cluster = await startCluster({ workers: 0, env: { BATON_SANDBOX: SANDBOXES.at(-1) } });
  const worker = await cluster.startWorker({ args: ['--slots', '32'] });
  for (const [name, [, script, request]] of Object.entries(CASES))
    ids[name] = await cluster.submit({
      training_script: `${PRELUDE}${script}\ncommit(); hold()`,
      ...request,
    });
  for (const id of Object.values(ids)) {
    await cluster.untilLog(id, 'holding in attempt 1');
    await cluster.untilJob(id, ({ checkpoint }) => checkpoint);
  }
  // This one commits twice, and the second is the one to resume from.
  await cluster.untilJob(
    ids['saves step 0 and its settings before it loads'],
    ({ checkpoint }) => checkpoint?.files === 3,
  );
  await worker.restart();
  for (const id of Object.values(ids)) await cluster.untilLog(id, 'holding in attempt 2');
});
afterAll(() => cluster?.stop());

function judged(name: string) {
  return cluster.untilJob(ids[name], ({ attempts }) => attempts[1]?.resume);
}

test.each(Object.keys(CASES))('a script that %s', async (name) => {
  const [verdict] = CASES[name];
  const { attempts, warnings } = await judged(name);
  expect(
    attempts.map(({ resume }) => resume),
    await cluster.logs(ids[name]),
  ).toEqual([null, verdict]);
  expect(warnings.some((warning) => warning.includes('started over'))).toBe(verdict === 'started_over');
});

test('a start-over is told in the log, the warnings and the status, with the flags that mend it', async () => {
  const { job_id, warnings, attempts } = await judged('never loads');
  expect(warnings).toEqual([expect.stringContaining("--resume-args '--resume ${latest:model.pt}'")]);
  expect(warnings[0]).toContain(`--resume-from ${job_id}:${attempts[1].resumed_from}`);
  await cluster.untilLog(job_id, `[baton] Warning: ${warnings[0]}`);
  const { stdout } = await cluster.cli(['status', job_id]);
  expect(stdout).toContain(warnings[0]);
  expect(stdout).toMatch(/^Time lost .*\n(.*\n)*2 .* started over /m);
});

test('a start-over loses all that ran before it, and a resume only what ran after its save', async () => {
  const ran = ({ script_started_at, script_ended_at }) =>
    Date.parse(script_ended_at) - Date.parse(script_started_at);
  const over = await judged('loads only a download');
  expect(timeLost(over, Date.now()).unsaved).toBeGreaterThanOrEqual(Math.max(1, ran(over.attempts[0])));
  const resumed = await judged('reads its weights');
  const [first, second] = resumed.attempts;
  expect(second.resumed_saved_at).toBe(first.last_saved_at);
  expect(Date.parse(first.last_saved_at)).toBeLessThan(Date.parse(first.last_checkpoint_at));
});

test('the ignored checkpoint outlives rotation and the sweep', async () => {
  const { job_id, attempts } = await judged('saves on and on from the start');
  await cluster.untilJob(job_id, ({ checkpoint }) => checkpoint?.epoch === 2);
  expect(await cluster.checkpoints(job_id)).toMatchObject([
    { epoch: 2, warnings: [] },
    { id: attempts[1].resumed_from, warnings: [expect.stringContaining('Attempt 2 ignored it')] },
  ]);
  expect(await cluster.artifact(job_id, attempts[1].resumed_from)).toHaveProperty(['model.pt']);
});

test('resume_args get the highest numbers, and are left out with a warning if something is missing', async () => {
  expect(await cluster.logs(ids['is given its newest save'])).toContain(
    'given ckpt_10.pt step_400 step_400/a.bin x ${JOB_ID}.pt\n',
  );
  expect((await judged('lacks the file that resume_args names')).warnings).toContainEqual(
    expect.stringContaining('Leaving out resume_args, because nothing that the script saved matches *.ckpt'),
  );
});
