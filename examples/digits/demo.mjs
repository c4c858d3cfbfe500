// Trains a network, kills its worker half way, and checks that the result is as if nothing had happened.
// Run it with: npm run demo
import { createHash } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startLocal } from 'baton-grid';

const EPOCHS = 24;
const KILL_FROM_EPOCH = 8;

const read = (name) => readFileSync(new URL(name, import.meta.url), 'utf8');
const say = (text) => console.log(`\n== ${text}`);

function digits(name, pauseSeconds) {
  return {
    name,
    training_script: read('train.py'),
    requirements: read('requirements.txt'),
    training_config_json: { epochs: EPOCHS, pause_seconds: pauseSeconds },
  };
}

async function weightsHash(job) {
  const folder = mkdtempSync(join(tmpdir(), 'baton-demo-'));
  try {
    await job.download(folder);
    return createHash('sha256')
      .update(readFileSync(join(folder, 'weights.npy')))
      .digest('hex');
  } finally {
    rmSync(folder, { recursive: true });
  }
}

say('Starting Baton with two workers');
const baton = await startLocal({ workers: 2 });
try {
  say('First, an uninterrupted run to compare with. Each worker installs scikit-learn once.');
  // One for each worker, so that the second has its environment ready when it has to take over.
  const [reference, warmUp] = await baton.submitAll([digits('uninterrupted', 0), digits('warm-up', 0)]);
  const [{ accuracy }] = await Promise.all([reference.result(), warmUp.result()]);
  console.log(`It reached an accuracy of ${accuracy.toFixed(3)}.`);

  say('Now the same training, slowed down');
  const job = await baton.submit(digits('interrupted', 0.5));
  let killedAt;
  for await (const { text } of job.logs()) {
    console.log(`   ${text}`);
    if (killedAt && text.startsWith('resuming')) {
      say(`Training again ${((performance.now() - killedAt) / 1000).toFixed(1)} s after the kill`);
    }
    if (killedAt || !(Number(/^epoch=(\d+)/.exec(text)?.[1]) >= KILL_FROM_EPOCH)) continue;
    const { checkpoint, worker_id } = await job.status();
    if (!checkpoint) continue;
    const { pid } = baton.workerProcesses.find(({ id }) => id === worker_id);
    say(`kill -9 ${pid}   (the worker ${worker_id})`);
    process.kill(pid, 'SIGKILL');
    killedAt = performance.now();
  }
  await job.result();

  say('What happened');
  const { attempts } = await job.status();
  for (const { epoch, worker_id, outcome, resumed_from } of attempts) {
    console.log(
      `attempt ${epoch} on ${worker_id}: ${outcome}${resumed_from ? `, from checkpoint ${resumed_from}` : ''}`,
    );
  }
  const [expected, got] = [await weightsHash(reference), await weightsHash(job)];
  console.log(`SHA-256 of the weights, uninterrupted: ${expected}`);
  console.log(`SHA-256 of the weights, interrupted:   ${got}`);
  if (!attempts.at(-1).resumed_from) throw new Error('The job did not resume from a checkpoint.');
  if (got !== expected) throw new Error('The weights differ.');
  say('The weights are identical. Next: npm start');
} finally {
  await baton.stop();
}
