import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Redis } from 'ioredis';
import { expect } from 'vitest';
import type { Cluster } from '../../support/cluster.js';
import { Gate } from '../../support/scripts.js';
import { until } from '../../support/until.js';
import { testsOnOneCluster } from './pool.js';

const MIB = 2 ** 20;
const test = testsOnOneCluster({ workers: 1, env: { BATON_SLOTS: '8', BATON_MAX_LOG_SIZE: '4MiB' } });

async function read(cluster: Cluster, path: string, headers: Record<string, string> = {}) {
  return (await cluster.fetch(path, { headers })).text();
}

/** What the script printed, without Baton's own first line. */
async function printedBy(cluster: Cluster, id: string) {
  await cluster.untilJob(id);
  return (await cluster.logs(id)).split('\n').slice(1, -1);
}

async function askRedis<T>(cluster: Cluster, ask: (redis: Redis) => Promise<T>) {
  const redis = new Redis(cluster.redis.url);
  return ask(redis).finally(() => redis.disconnect());
}

function storedFiles(cluster: Cluster, under = '') {
  return readdirSync(join(fileURLToPath(cluster.storeUrl), under), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name)));
}

test.concurrent('any bytes stay one event a line, also when the script is killed mid-line', async ({
  cluster,
}) => {
  const id = await cluster.submit(String.raw`
import os, time
os.write(1, b"nul \x00 escape \x1b[31m bad \xff\xfe\n\nwindows\r\n")
os.write(1, b"event: done\ndata: COMPLETED\n\n: colon\n \xe2\x82")
time.sleep(0.1)
os.write(1, b"\xac \xf0\x9f\x8f\x83 \xe2\x80\xa8\nlast words \xe2")
os.kill(os.getpid(), 9)
`);
  const lines = [
    'nul \0 escape \x1b[31m bad \ufffd\ufffd',
    '',
    'windows',
    'event: done',
    'data: COMPLETED',
    '',
    ': colon',
    ' € 🏃 \u2028',
    'last words \ufffd',
    '[baton] The script was killed by SIGKILL (exit code 137)',
  ];
  const events = lines.map((line, index) => `id: ${index + 2}\ndata: ${line}\n\n`).join('');
  expect(await read(cluster, `/jobs/${id}/logs?after=1`)).toBe(`:\n\n${events}event: done\ndata: FAILED\n\n`);
  expect(await printedBy(cluster, id)).toEqual(lines);
});

test.concurrent('a progress bar is seen while it runs, and kept as a handful of lines', async ({
  cluster,
}) => {
  const gate = new Gate();
  const id = await cluster.submit(String.raw`
import sys
for step in range(1, 100_001): sys.stderr.write(f"\r{step}/100000")
${gate.wait}
`);
  await cluster.untilLog(id, '100000/100000');
  gate.open();
  const lines = await printedBy(cluster, id);
  expect(lines.length).toBeLessThan(8);
  expect(lines.at(-1)).toBe('100000/100000');
});

test.concurrent('a 50 MB line is cut, and the failure after it is reported', async ({ cluster }) => {
  const id = await cluster.submit(String.raw`
import sys
sys.stderr.write("x" * 50_000_000 + "\n")
sys.exit("the real error")
`);
  const job = await cluster.untilJob(id, 'FAILED');
  expect(job.error).toMatch(/exited with code 1.*the real error$/s);
  expect(job.error?.length).toBeLessThan(5000);
  expect(await read(cluster, `/jobs/${id}/logs?follow=false&tail=3`)).toBe(
    `${'x'.repeat(65_536)} [baton: line cut at 64 KiB]\nthe real error\n[baton] The script exited with code 1\n`,
  );
});

test.concurrent('a flood keeps its start and its end, and accounts for every line between', async ({
  cluster,
}) => {
  const id = await cluster.submit(String.raw`
import sys
for block in range(300): sys.stdout.write("".join(f"{block * 1000 + n} {'.' * 90}\n" for n in range(1000)))
`);
  let largestTail = 0;
  await askRedis(cluster, (redis) =>
    until(async () => {
      largestTail = Math.max(largestTail, Number(await redis.memory('USAGE', `baton:job:${id}:log`)));
      return (await cluster.job(id)).state === 'COMPLETED';
    }, 'the flood to end'),
  );
  expect(largestTail).toBeGreaterThan(0);
  expect(largestTail).toBeLessThan(4 * MIB);
  await until(
    () => Buffer.concat(storedFiles(cluster, `jobs/${id}/logs`)).length < 7 * MIB,
    'the sweep to drop the middle',
  );

  const lines = await printedBy(cluster, id);
  const kept = lines.filter((line) => !line.startsWith('[baton]')).map((line) => Number.parseInt(line, 10));
  expect([kept[0], kept.at(-1)]).toEqual([0, 299_999]);
  expect(kept.length).toBeGreaterThan(30_000);
  const afterGaps = lines.filter((line, index) => {
    const before = lines[index - 1] ?? '-1';
    return /^\d/.test(line) && Number.parseInt(line, 10) !== Number.parseInt(before, 10) + 1;
  });
  expect(afterGaps.length).toBeGreaterThan(0);
  for (const line of afterGaps) expect(lines[lines.indexOf(line) - 1]).toMatch(/lines dropped here/);
});

test.concurrent('Last-Event-ID and tail find their place, in the store or in Redis', async ({ cluster }) => {
  const gate = new Gate();
  const id = await cluster.submit(String.raw`
import sys
sys.stdout.write("".join(f"line {n} {'.' * 90}\n" for n in range(2, 15_001)))
${gate.wait}
print("line 15001")
`);
  await cluster.untilJob(id, ({ log_lines }) => log_lines === 15_000);
  const tail = await read(cluster, `/jobs/${id}/logs?follow=false&tail=2`);
  expect(tail.match(/line \d+/g)).toEqual(['line 14999', 'line 15000']);
  const places = [1, 7777, 14_999, 15_000];
  const streams = await Promise.all(
    places.map((place) => cluster.fetch(`/jobs/${id}/logs`, { headers: { 'last-event-id': String(place) } })),
  );
  gate.open();

  for (const [index, place] of places.entries()) {
    const events = [...String(await streams[index]?.text()).matchAll(/^id: (\d+)\ndata: line \1\b/gm)];
    expect(events).toHaveLength(15_001 - place);
    expect(events.every(([, number], offset) => Number(number) === place + offset + 1)).toBe(true);
  }
});

test('200 followers each get the whole log, over no further connection to Redis', async ({ cluster }) => {
  const gate = new Gate();
  const id = await cluster.submit(`print("first")\n${gate.wait}\nfor n in range(50): print(n)`);
  await cluster.untilLog(id, 'first');
  const connections = () =>
    askRedis(cluster, async (redis) => String(await redis.client('LIST')).split('\n').length);
  const before = await connections();

  const followers = await Promise.all(Array.from({ length: 200 }, () => cluster.fetch(`/jobs/${id}/logs`)));
  // The test's own earlier connection may not have closed yet.
  expect(await connections()).toBeLessThanOrEqual(before + 1);
  gate.open();
  const streams = new Set(await Promise.all(followers.map((follower) => follower.text())));
  expect([...streams].map((stream) => stream.replaceAll(':\n\n', ''))).toContain(
    (await read(cluster, `/jobs/${id}/logs`)).replaceAll(':\n\n', ''),
  );
  for (const stream of streams) expect(stream.match(/^data: /gm)).toHaveLength(53);
});

test('a secret printed across two writes appears nowhere', async ({ cluster }) => {
  const secret = 'hf_k7Qx2 Vb9Lm4Zr';
  const request = (ending: string) => ({
    secrets: { HF_TOKEN: secret },
    training_script: String.raw`
import json, os, sys, time
token = os.environ["HF_TOKEN"]
for stream in (1, 2):
    os.write(stream, b"token " + token[:5].encode())
    time.sleep(0.1)
    os.write(stream, token[5:].encode() + b" end\n")
${ending}
`,
  });
  const [completing = '', failing = '', cutOff = ''] = await cluster.submitBatch([
    // Escaped, because the script's own files are stored as they are.
    request(
      String.raw`open(os.environ["OUTPUT_DIR"] + "/result.json", "w").write('"%s"' % "".join("\\u%04x" % ord(c) for c in token))`,
    ),
    request('raise ValueError(token)'),
    // The error shows only the end of stderr, and this puts the cut inside the secret.
    request('sys.exit("." * 5000 + token + "." * 3985)'),
  ]);
  expect(await printedBy(cluster, completing)).toEqual(['token *** end', 'token *** end']);
  expect((await cluster.job(completing)).result).toBe('***');
  expect((await cluster.untilJob(failing, 'FAILED')).error).toContain('ValueError: ***');
  await cluster.untilJob(cutOff, 'FAILED');

  const queues = ['dispatch', 'result', 'sweep'];
  const pages = [
    '/jobs',
    '/workers',
    '/metrics',
    ...[completing, failing, cutOff].flatMap((id) =>
      ['', '/request', '/logs'].map((end) => `/jobs/${id}${end}`),
    ),
    ...queues.map((queue) => `/admin/queues/api/queues?activeQueue=${queue}&status=latest`),
  ];
  const served = await Promise.all(pages.map(async (page) => (await cluster.ok('GET', page)).text()));
  expect(served.at(-2)).toContain(failing);
  const inRedis = await askRedis(cluster, async (redis) => {
    await redis.config('SET', 'rdbcompression', 'no');
    const keys = (await redis.keys('*')).filter((key) => !key.endsWith(':secrets'));
    return Promise.all(keys.map((key) => redis.dump(key)));
  });
  const stored = await until(() => storedFiles(cluster), 'a reading of the store');
  const printed = [...cluster.serveProcesses, ...cluster.workerProcesses].map(({ output }) => output);
  for (const [place, texts] of Object.entries({ served, inRedis, stored, printed })) {
    for (const half of secret.split(' '))
      expect(texts.filter((text) => text?.includes(half)).length, `${half} ${place}`).toBe(0);
  }
});
