import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runBaton } from '../support/baton.js';
import { startCluster } from '../support/cluster.js';
import { type Build, buildReleases, TODAY } from '../support/release.js';

// Each function here lists one kind of thing that a build offers. Today's list must hold all of a release's.

/** Commands, their flags and the choices for those, such as "tokens create --role VALUE". */
async function commandLineOf(build: Build, words: string[] = []): Promise<string[]> {
  const { stdout } = await runBaton([...words, '--help'], { main: build.main });
  const [help] = stdout.split(/^(?:Examples|First steps):/m);
  const command = ['baton', ...words].join(' ');
  const found = [command];
  // An entry is indented by two spaces, and the lines that continue its description by more.
  for (const [, term, description] of help.matchAll(/^ {2}(\S+(?: \S+)*)(.*(?:\n {3}.*)*)/gm)) {
    const flags = term.match(/(?<=^|, )--?[\w-]+/g) ?? [];
    found.push(...flags.map((flag) => `${command} ${flag}${/[<[]/.test(term) ? ' VALUE' : ''}`));
    const choices = /\(choices:((?:\s+"[^"]+",?)+)/.exec(description)?.[1].match(/"[^"]+"/g) ?? [];
    found.push(...choices.map((choice) => `${command} ${flags.at(-1) ?? 'ARGUMENT'} ${choice}`));
  }
  const subcommands = help
    .split('\n\n')
    .filter((section) => /\[command\]/.test(help.split('\n')[0]) && !/^(Options|Arguments):/.test(section))
    .flatMap((section) => section.match(/(?<=^ {2})(?!help\b)[a-z][\w-]*/gm) ?? []);
  const below = await Promise.all(subcommands.map((name) => commandLineOf(build, [...words, name])));
  return [...found, ...below.flat()];
}

/** Evaluates an expression on a module, in a process of its own. */
function askModule(path: string, expression: string): string[] {
  const code = `const module = await import("${pathToFileURL(path)}"); console.log(JSON.stringify(${expression}))`;
  const { stdout, stderr } = spawnSync(process.execPath, ['--input-type=module', '-e', code], {
    encoding: 'utf8',
  });
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout);
}

function settingsOf(build: Build): string[] {
  const variables = 'Object.values(module.DEFINITIONS).map(({ variable }) => variable)';
  return askModule(join(build.folder, 'dist/shared/config/definitions.js'), variables);
}

function exportsOf(build: Build): string[] {
  return askModule(build.entry, 'Object.keys(module)');
}

/** Routes with their parameters, statuses, fields and named values, such as "get /jobs 200 ... .state=QUEUED". */
async function routesOf(build: Build): Promise<string[]> {
  const cluster = await startCluster({ serves: 0, workers: 0 });
  onTestFinished(() => cluster.stop());
  await cluster.startServe({ main: build.main });
  const { paths, components } = await (await cluster.ok('GET', '/openapi.json')).json();

  function inSchema(at: string, schema): string[] {
    if (!schema) return [];
    if (schema.$ref) return inSchema(at, components.schemas[schema.$ref.split('/').at(-1)]);
    const { properties = {}, items, anyOf = [], oneOf = [], allOf = [] } = schema;
    return [
      at,
      ...(schema.enum ?? ('const' in schema ? [schema.const] : [])).map((value) => `${at}=${value}`),
      ...[schema.type ?? []].flat().map((type) => `${at}: ${type}`),
      ...Object.keys(properties).flatMap((name) => inSchema(`${at}.${name}`, properties[name])),
      ...inSchema(`${at}[]`, items),
      ...[...anyOf, ...oneOf, ...allOf].flatMap((choice) => inSchema(at, choice)),
    ];
  }
  const inBody = (at: string, { content = {} } = {}) => [
    at,
    ...Object.keys(content).flatMap((type) => inSchema(`${at} ${type} `, content[type].schema ?? {})),
  ];
  return Object.keys(paths).flatMap((path) =>
    Object.keys(paths[path]).flatMap((method) => {
      const [route, { parameters, requestBody, responses }] = [`${method} ${path}`, paths[path][method]];
      return [
        route,
        ...parameters.flatMap((each) => inSchema(`${route} ${each.in} ${each.name}`, each.schema)),
        ...inBody(`${route} body`, requestBody),
        ...Object.keys(responses).flatMap((status) => inBody(`${route} ${status}`, responses[status])),
      ];
    }),
  );
}

describe.each(await buildReleases())('today has all that $name had:', (release) => {
  test.each([
    ['commands and flags', commandLineOf, ['baton run -o VALUE', 'baton tokens create --role "worker"']],
    ['settings', settingsOf, ['BATON_REDIS_URL']],
    ['exports', exportsOf, ['Baton']],
    ['routes', routesOf, ['get /jobs query limit', 'get /jobs 200 application/json .jobs[].state=QUEUED']],
  ])('%s', async (_, listOf, examples) => {
    const [released, today] = await Promise.all([listOf(release), listOf(TODAY)]);
    // An empty list would pass unnoticed.
    expect(released).toEqual(expect.arrayContaining(examples));
    expect([...new Set(released)].filter((item) => !today.includes(item))).toEqual([]);
  });
});
