import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { placeIn } from '../../../shared/runtime/typed-text.js';
import { readTypedFile } from '../../../shared/typed-files/typed-file.js';
import { shown } from './shown-path.js';

// The rules of python-dotenv, which is what the script would have read the file with. Node's own parser
// cuts a password at its "#", and joins a bad line to the next name. As in a shell, `NAME= # note` is empty.
const ENTRY =
  /(?:export[^\S\n]+)?([A-Za-z_]\w*)[^\S\n]*(?:=(?:[^\S\n]+(?=#)()|[^\S\n]*(?:'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|(?![^\S\n]|['"])([^\n]*))))?[^\S\n]*(?:#[^\n]*)?(?:\n|$)/sy;
const BETWEEN_ENTRIES = /(?:\s+|#.*)*/y;
const IN_CURLY_QUOTES = /^[“‘].*[”’]$/;
const ESCAPES: Record<string, string> = { n: '\n', t: '\t', r: '\r' };
const NAMES_A_SECRET =
  /(TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|PWD|KEY|CREDENTIALS?|AUTH|DSN|WEBHOOK|COOKIE)(_|$)|(^|_)(PAT|SAS)(_|$)/i;
const LOOKS_SECRET = /\/\/[^/\s]*@|^(?=\S*\d)[\w+=-]{32,}$/;

function readEnvFile(path: string, notes: Set<string>): Record<string, string> {
  const text = readTypedFile(path);
  const pairs: [string, string][] = [];
  for (let at = 0; ; at = ENTRY.lastIndex) {
    BETWEEN_ENTRIES.lastIndex = at;
    const start = at + (BETWEEN_ENTRIES.exec(text)?.[0].length ?? 0);
    if (start === text.length) break;
    ENTRY.lastIndex = start;
    // The line itself may hold a secret, so it is never shown.
    const fault = (problem: string): UserError =>
      new UserError(`${shown(path)}, line ${placeIn(text, start).line}: ${problem}.`);
    const [, name, empty, single, double, bare] = ENTRY.exec(text) ?? [];
    if (!name) throw fault('expected NAME=VALUE, with its quotes closed');
    const value =
      empty ??
      single?.replace(/\\(['\\])/g, '$1') ??
      double?.replace(/\\(["'\\ntr])/g, (_, letter) => ESCAPES[letter] ?? letter) ??
      bare?.replace(/\s+#.*/, '').trim() ??
      process.env[name];
    if (value === undefined) throw fault('expected NAME=VALUE, or the name of a variable that is set here');
    if (bare && IN_CURLY_QUOTES.test(value))
      throw fault(`${name} has curly quotes around it; use straight ones`);
    pairs.push([name, value]);
  }
  if (pairs.length === 0) notes.add(`${shown(path)} sets no variables.`);
  return Object.fromEntries(pairs);
}

/** `env` and `secrets` with those of the files added. A name that the request has already keeps its value. */
export function withEnvFiles({ env, secrets }: JobRequest, paths: string[], notes: Set<string>): JobRequest {
  const given = { ...env, ...secrets };
  const files = paths.map((path) => readEnvFile(path, notes));
  const pairs = Object.entries<string>(Object.assign({}, ...files)).filter(
    ([name]) => !Object.hasOwn(given, name),
  );
  if (pairs.length === 0) return {};
  // Not all of them: a secret such as "1" would be masked wherever it is printed.
  const hidden = pairs.filter(
    ([name, value]) => value.length > 3 && (NAMES_A_SECRET.test(name) || LOOKS_SECRET.test(value)),
  );
  const plain = pairs.filter((pair) => !hidden.includes(pair));
  const names = (some: typeof pairs): string => some.map(([name]) => name).join(', ') || 'none';
  notes.add(
    `From ${paths.map(shown).join(' and ')}, kept secret: ${names(hidden)}. Shown with the job: ${names(plain)}.`,
  );
  return {
    env: { ...Object.fromEntries(plain), ...env },
    ...(hidden.length > 0 && { secrets: { ...Object.fromEntries(hidden), ...secrets } }),
  };
}
