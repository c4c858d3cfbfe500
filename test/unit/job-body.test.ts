import { afterEach, expect, test, vi } from 'vitest';
import { parseBatch, parseJob } from '../../functions/http/requests/job-body.js';
import { parseJson } from '../../functions/http/requests/json-body.js';
import { loadSettings } from '../../shared/config/settings.js';
import { JobRequest } from '../../shared/contracts/job-request.js';

const settings = loadSettings({});
const many = (entry: string, count: number) => `${entry},`.repeat(count - 1) + entry;
const batchOf = (jobs: string) => `{"jobs":[${jobs}]}`;
const configOf = (entries: number) => `{"training_config_json":[${many('{}', entries)}]}`;

afterEach(() => vi.restoreAllMocks());

test.for([
  [413, 'more than 10000 jobs', batchOf(many('{}', 10_001))],
  [413, 'more than 10000 jobs', batchOf(many('1', 10_001))],
  [413, 'jobs[1] is larger than 2 MiB', batchOf(`{},{"command":[${many('1', 1_100_000)}]}`)],
  [413, 'jobs[0] is larger than 2 MiB', batchOf(`{"env":{${many('"a":1', 800_000)}}}`)],
  [413, 'apart from its jobs, is larger', `{"jobs":{"a":[${many('1', 1_100_000)}]}}`],
  [413, 'apart from its jobs, is larger', `{${many(`"a":[${many('1', 9000)}]`, 130)}}`],
  [400, 'apart from its jobs, has more objects', `[${many('{}', 70_000)}]`],
  [400, 'jobs[0] has more objects and lists', batchOf(configOf(70_000))],
  [400, 'nested more than', batchOf('['.repeat(100))],
] as const)('%i, %s: nothing of it is parsed', async ([status, message, text]) => {
  const parse = vi.spyOn(JSON, 'parse');
  const error = await parseBatch(text, settings).catch((thrown) => thrown);
  expect(parse.mock.calls.length).toBe(0);
  expect(error).toMatchObject({ status, message: expect.stringContaining(message) });
});

test.for([
  ['training_config_json is longer than 128 KiB', configOf(50_000)],
  ['depends_on has more than 1000', `{"depends_on":[${many('0', 1001)}]}`],
])('a batch is parsed only as far as a job whose %s', async ([message, job]) => {
  await expect(parseBatch(batchOf(`${job},{"not": json}`), settings)).rejects.toThrow(`jobs[0]: ${message}`);
});

test('of very many faulty entries only the first are looked at', () => {
  const check = vi.spyOn(JobRequest, 'safeParse');
  const command = `{"command":[${many('"a"', 2500)},${many('null', 100_000)}]}`;
  expect(() => parseJob(command, settings)).toThrow(/^command\[2500\] must be text/);
  const env = Object.fromEntries(Array.from({ length: 20_000 }, (_, n) => [`${n}`, '']));
  expect(() => parseJob(JSON.stringify({ env }), settings)).toThrow(/^env.0 must be a variable name/);
  expect(Math.max(...check.mock.results.map(({ value }) => value.error?.issues.length ?? 0))).toBeLessThan(
    1001,
  );
  expect(() => parseJob(configOf(70_000), settings)).toThrow('more objects and lists');
});

test('what is just within the limits is accepted', async () => {
  const nested = `{"training_config_json":[${many('[[[[[[[[]]]]]]]]', 7700)}]}`;
  const long = `{"command":[${many('"a"', 5000)}]}`;
  expect((await parseBatch(batchOf(`${nested},${long}`), settings))[1].command).toHaveLength(5000);
  expect(await parseBatch(batchOf(many('{}', 10_000)), settings)).toHaveLength(10_000);
  expect(await parseBatch('{"jobs":[{},{}],"j\\u006fbs":[{"name":"b"}]}', settings)).toMatchObject([
    { name: 'b' },
  ]);

  // A job in a batch is measured without its white space and escapes.
  const job = { training_script: `${'a'.repeat(100)}"]},`, command: ['', 'b'] };
  const tight = { ...settings, maxRequestBytes: JSON.stringify(job).length };
  const spacious = batchOf(JSON.stringify(job, null, 8).replace(/a{100}/, '\\u0061'.repeat(100)));
  expect(await parseBatch(spacious, tight)).toMatchObject([job]);
  tight.maxRequestBytes--;
  await expect(parseBatch(spacious, tight)).rejects.toMatchObject({ status: 413 });
});

test('a batch with a character missing is refused at the same line as by a whole parse', async () => {
  const jobs = [{ name: 'a}', env: { A: '[' } }, { command: ['b', 1], gpus: 2 }, {}];
  const whole = JSON.stringify({ jobs }, null, 1);
  const outcome = (parse: () => unknown) =>
    (async () => parse())().then(
      () => undefined,
      (error) =>
        error.code === 'invalid_json' ? error.message.match(/line \d+|ends too early/)[0] : undefined,
    );
  for (let at = 0; at < whole.length; at++) {
    const text = whole.slice(0, at) + whole.slice(at + 1);
    expect(await outcome(() => parseBatch(text, settings)), text).toBe(
      await outcome(() => parseJson(text, 'The body', 64)),
    );
  }
});
