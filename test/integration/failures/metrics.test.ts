import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { countingJob, Gate } from '../../support/scripts.js';
import { until } from '../../support/until.js';
import { readMetrics, testsOnOneCluster } from './pool.js';

const test = testsOnOneCluster();

test('the metrics follow jobs, the queue, checkpoints, workers and a recovery', async ({ cluster, pool }) => {
  const [worker, gate] = [await pool.startWorker(), new Gate()];
  await cluster.untilJob(await pool.submit('raise SystemExit(3)'), 'FAILED');
  const id = await pool.submit(countingJob({ steps: 2, holdAt: 1, gate }));
  await cluster.untilSaved(id, 1);
  await pool.submit({ training_script: 'pass', gpus: 2 });

  const during = await readMetrics(cluster);
  expect(during).toMatchObject({
    'jobs{state="QUEUED"}': 1,
    'jobs{state="RUNNING"}': 1,
    'jobs{state="FAILED"}': 1,
    'jobs{state="COMPLETED"}': 0,
    'workers{state="busy"}': 1,
    'workers{state="idle"}': 0,
    'queued_demand{gpus="2"}': 1,
    queue_depth: 1,
    queue_wait_seconds_count: 2,
    checkpoint_duration_seconds_count: 1,
    checkpoint_uploaded_bytes_total: (await cluster.job(id)).checkpoint?.uploaded_bytes,
  });
  await until(async () => {
    const { checkpoint_age_seconds = 0, queue_head_wait_seconds = 0 } = await readMetrics(cluster);
    return Math.min(checkpoint_age_seconds, queue_head_wait_seconds) > 0.2;
  }, 'the checkpoint and the queue to age');

  await worker.restart();
  gate.open();
  await cluster.untilJob(id, 'COMPLETED');
  expect(await readMetrics(cluster)).toMatchObject({
    'attempts_total{outcome="failed"}': 1,
    'attempts_total{outcome="lost"}': 1,
    'attempts_total{outcome="completed"}': 1,
    'recovery_seconds_bucket{le="+Inf"}': 1,
    recovery_seconds_count: 1,
    checkpoint_age_seconds: 0,
    fenced_writes_total: 0,
  });
});

test('every line is in the Prometheus text format, and the manual lists every metric', async ({
  cluster,
}) => {
  const response = await cluster.ok('GET', '/metrics');
  const text = await response.text();
  expect(response.headers.get('content-type')).toContain('version=0.0.4');
  for (const line of text.trimEnd().split('\n'))
    expect(line).toMatch(/^(# (HELP|TYPE) baton_\w+ .+|baton_\w+(\{\w+="[^"]+"\})? [\d.e+-]+)$/);

  const manual = readFileSync(new URL('../../../docs/metrics.md', import.meta.url), 'utf8');
  expect(manual.match(/(?<=^\| `)baton_\w+(?=[`{].* \| (gauge|counter|histogram) )/gm)?.sort()).toEqual(
    text.match(/(?<=^# TYPE )\w+/gm)?.sort(),
  );
});
