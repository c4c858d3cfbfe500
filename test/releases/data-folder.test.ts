import { describe, expect, test } from 'vitest';
import { QUICK_SETTINGS } from '../support/baton.js';
import { buildReleases, TODAY } from '../support/release.js';
import { tempFolder } from '../support/temp-folder.js';
import { runProgram } from './run-program.js';

/** Each run adds a job to the folder, and prints all the jobs in it. `startLocal` runs `baton up`. */
const PROGRAM = `
import { startLocal } from 'baton-grid';

const baton = await startLocal({ dataDir: process.env.DATA_DIR, workers: 1, slots: 1, labels: { site: 'lab' } });
const earlier = await baton.jobs();
const job = await baton.submit({
  training_script: \`
import glob, json, os
inputs = glob.glob(os.environ.get("INPUTS_DIR", "none") + "/*/result.json")
count = 1 + sum(json.load(open(path)) for path in inputs)
print("count", count)
json.dump(count, open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))\`,
  depends_on: earlier.map(({ job_id }) => job_id),
  worker_labels: { site: 'lab' },
});
await job.result();
const jobs = [];
for (const { checkpoint_age_seconds, ...job } of await baton.jobs()) {
  const printed = [];
  for await (const { source, text } of baton.job(job.job_id).logs()) if (source === 'stdout') printed.push(text);
  jobs.push({ ...job, printed });
}
await baton.stop();
console.log(JSON.stringify(jobs));`;

describe.each(await buildReleases())('the data folder of $name', (release) => {
  test("opens with today's code, and a new job reads an old one's output", async () => {
    const env = { ...QUICK_SETTINGS, DATA_DIR: tempFolder(), BATON_WORK_DIR: tempFolder() };
    const [old] = await runProgram(release, PROGRAM, { env });
    expect(old).toMatchObject({ state: 'COMPLETED', result: 1, printed: ['count 1'] });
    expect(await runProgram(TODAY, PROGRAM, { env })).toMatchObject([{ result: 2 }, old]);
  });
});
