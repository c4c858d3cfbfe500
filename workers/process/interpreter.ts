import { askProgram } from './programs.js';

export interface Interpreter {
  /** The program itself, past any shim of pyenv or the like. */
  executable: string;
  version: string;
  /** Every folder that it loads code from. */
  folders: string[];
  /** Where `pip install --user` puts things, if the worker's user has done that. */
  userBase: string | null;
}

const DESCRIBE = `
import json, os, site, sys
if sys.version_info < (3, 8):
    sys.exit("Baton needs Python 3.8 or later, and this is " + sys.version.split()[0])
user_base = site.USER_BASE if site.USER_SITE in sys.path else None
folders = [sys.prefix, sys.base_prefix, os.path.dirname(sys.executable)] + sys.path[1:]
link = sys.executable
while os.path.islink(link):
    link = os.path.join(os.path.dirname(link), os.readlink(link))
    folders.append(os.path.dirname(os.path.dirname(os.path.abspath(link))))
if user_base:
    folders.append(os.path.join(user_base, "bin"))
print(json.dumps({"executable": sys.executable, "version": sys.version, "folders": folders, "userBase": user_base}))
`;

/** Throws with the reason if `python` is not a usable Python. */
export async function inspectInterpreter(python: string, workerEnv: NodeJS.ProcessEnv): Promise<Interpreter> {
  // Jobs do not get these, so they must not count here either.
  const { PYTHONPATH: _path, PYTHONHOME: _home, PYTHONSAFEPATH: _safe, ...env } = workerEnv;
  const printed = await askProgram([python, '-c', DESCRIBE], { env, timeoutMs: 60_000 });
  const description = printed.split('\n').find((line) => line.startsWith('{"executable"'));
  if (!description) throw new Error('it is not a Python interpreter');
  return JSON.parse(description) as Interpreter;
}
