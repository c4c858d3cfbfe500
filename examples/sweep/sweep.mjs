// Tries several learning rates, then evaluates the best.
//   node examples/sweep/sweep.mjs            on the Baton at BATON_URL
//   node examples/sweep/sweep.mjs --local    on a private one
// Stop it and run it again: it finds its jobs, and submits only what is missing.
import { readFileSync } from 'node:fs';
import { Baton, startLocal } from 'baton-grid';

const read = (name) => readFileSync(new URL(name, import.meta.url), 'utf8');

const local = process.argv.includes('--local') ? await startLocal({ slots: 2 }) : null;
const driver = await (local ?? new Baton()).driver({ group: 'example-sweep' });
try {
  const configs = [0.001, 0.01, 0.3, 1.1].map((lr) => ({ lr }));
  const trials = await driver.map({ name: 'train', training_script: read('train.py') }, configs);
  const results = await Promise.all(
    trials.map(async (trial) => ({ id: trial.id, ...(await trial.result()) })),
  );
  console.table(results);

  const [best] = results.toSorted((a, b) => a.loss - b.loss);
  const evaluation = await driver.submit({
    name: 'evaluate',
    training_script: read('evaluate.py'),
    depends_on: [best.id],
  });
  const { lr, test_loss } = await evaluation.result();
  console.log(`The best learning rate is ${lr}, with a test loss of ${test_loss.toPrecision(3)}.`);
} finally {
  await driver.leave();
  await local?.stop();
}
