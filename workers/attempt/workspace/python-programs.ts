import { readdirSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';

const FRAMEWORKS = new URL('../../frameworks/', import.meta.url);
const PROGRAMS = [
  './back_up_database.py',
  ...[
    'supervisor.py',
    'script_start.py',
    'process_tree.py',
    'side_commands.py',
    'command_keeper.py',
    'print_stacks.py',
    'ask_for_stacks.py',
  ].map((name) => `../../process/${name}`),
  ...['make_environment.py', 'project_install.py', 'activation.py'].map(
    (name) => `../../environments/${name}`,
  ),
];

// Read once, so that upgrading Baton does not change them under a running worker.
export const PYTHON_PROGRAMS: Record<string, string> = Object.fromEntries([
  ...PROGRAMS.map((path) => [basename(path), readFileSync(new URL(path, import.meta.url), 'utf8')]),
  ...readdirSync(FRAMEWORKS, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.py'))
    .map((name) => [`frameworks/${name}`, readFileSync(new URL(name, FRAMEWORKS), 'utf8')]),
]);
