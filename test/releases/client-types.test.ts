import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { buildReleases, TODAY } from '../support/release.js';
import { tempFolder } from '../support/temp-folder.js';

/** Gives the path of each method, argument, option, field or named value that Old has and New lacks. */
const LOST_TYPE = `
type Lost<Old, New, At extends string, Depth extends 0[] = []> =
  Depth['length'] extends 6 ? never
  : unknown extends New ? never
  : Old extends undefined ? never
  : Old extends AsyncIterable<infer OldItem>
    ? [New] extends [AsyncIterable<infer NewItem>] ? Lost<OldItem, NewItem, \`\${At}[]\`, [0, ...Depth]> : At
  : Old extends (...args: infer OldArgs) => infer OldResult
    ? [NonNullable<New>] extends [(...args: infer NewArgs) => infer NewResult]
      ? Lost<Required<OldArgs>, Required<NewArgs>, \`\${At}()\`, [0, ...Depth]>
        | Lost<Awaited<OldResult>, Awaited<NewResult>, \`\${At}()\`, [0, ...Depth]>
      : At
  : Old extends readonly unknown[]
    ? number extends Old['length']
      ? Lost<Old[number], Extract<New, readonly unknown[]>[number], \`\${At}[]\`, [0, ...Depth]>
      : LostKeys<Old, New, keyof Old & \`\${number}\`, At, Depth>
  : Old extends object ? LostKeys<Old, Exclude<Extract<New, object>, unknown[]>, keyof Old & string, At, Depth>
  : Old extends New ? never : At;
type LostKeys<Old, New, Key extends keyof Old & string, At extends string, Depth extends 0[]> =
  [New] extends [never] ? At
  : Key extends keyof New ? Lost<Old[Key], New[Key], \`\${At}.\${Key}\`, [0, ...Depth]> : \`\${At}.\${Key}\`;`;

describe.each(await buildReleases())("the client's types of $name", (release) => {
  // The declarations tell public methods from private ones, and have the classes that are exported only as types.
  test('keep every method, argument, field and named value', () => {
    const declarations = readFileSync(release.types, 'utf8');
    const names = [...declarations.matchAll(/^export (?:type )?\{(.*?)\}/gms)].flatMap(
      ([, list]) => list.match(/\w+(?=\s*(?:,|$))/g) ?? [],
    );
    expect(names).toEqual(expect.arrayContaining(['Baton', 'JobHandle', 'LocalOptions', 'startLocal']));
    const checks = names.map((name) => {
      // Only functions start with a small letter.
      const of = /^[a-z]/.test(name) ? 'typeof ' : '';
      return `export const ${name}: never = null as unknown as Lost<${of}Old.${name}, ${of}New.${name}, '${name}'>;`;
    });
    const imports = Object.entries({ Old: release, New: TODAY }).map(
      ([name, build]) => `import type * as ${name} from ${JSON.stringify(build.entry)};`,
    );
    const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, module: 'NodeNext', types: [] };
    const cwd = tempFolder({
      'check.mts': [...imports, LOST_TYPE, ...checks].join('\n'),
      'tsconfig.json': JSON.stringify({ compilerOptions }),
    });
    const { status, stdout } = spawnSync(join(TODAY.folder, 'node_modules/.bin/tsc'), {
      cwd,
      encoding: 'utf8',
    });
    expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
  });
});
