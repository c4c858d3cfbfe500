import { createHash } from 'node:crypto';
import { shellWord, singleQuoted } from '../../shared/runtime/shell-quoting.js';

const doubleQuoted = (text: string): string => `"${text.replaceAll('"', '\\"')}"`;

/**
 * The shell line that runs `script`, the install.sh of the head at `url`, and nothing else. Flags for the worker may
 * follow it. The token is in no program's arguments, and the script in no file.
 */
export function installLine(url: string, token: string, script: string): string {
  const sha256 = createHash('sha256').update(script).digest('hex');
  const fetch = [
    `echo ${doubleQuoted('header="Authorization: Bearer $BATON_TOKEN"')}`,
    'curl -gsSK- "$BATON_JOIN_URL/install.sh"',
  ];
  const otherScript = '"Not run: install.sh has another hash. After an upgrade of the head, get a new line."';
  const noScript = '"No install.sh came. The answer was: %.300s"%s';
  const check = [
    'import sys,hashlib',
    's=sys.stdin.buffer.read()',
    `print(s.decode()) if hashlib.sha256(s).hexdigest()=="${sha256}" else ` +
      `sys.exit(${otherScript} if s[:1]==b"#" else ${noScript})`,
  ];
  const steps = [...fetch, `python3 -Ic ${doubleQuoted(check.join(';'))}`];
  const program = `s=$(${steps.join(' | ')}) && eval "$s"`;
  return `BATON_JOIN_URL=${shellWord(url)} BATON_TOKEN=${shellWord(token)} /bin/sh -c ${singleQuoted(program)} baton`;
}
