import { dirname, resolve } from 'node:path';
import { readBoolean } from '../../../shared/config/value-kinds.js';
import { readTypedFile } from '../../../shared/typed-files/typed-file.js';
import type { Entry } from '../../../shared/typed-files/yaml-file.js';
import { splitCommand } from './command-line.js';
import { merged } from './config-keys.js';
import { type Draft, emptyDraft } from './draft.js';
import { localPath } from './inputs.js';
import { RequestYaml } from './request-yaml.js';

/** Other names that people give a field. */
const SYNONYMS: Record<string, string> = {
  config: 'training_config_json',
  training_config: 'training_config_json',
  after: 'depends_on',
  setup: 'setup_command',
  requirements_file: 'requirements',
};

const NAMES_A_FILE = /^(?!-)[^\n=<>]+\.(txt|in|toml|lock|ya?ml)(\[[\w., -]*\])?$/;

function textsIn(file: RequestYaml, node: unknown, field: string): string[] {
  return file.items(node).map((item) => file.text(item, `each of ${field}`));
}

function variablesIn(file: RequestYaml, node: unknown, field: string): Record<string, string> {
  return Object.fromEntries(
    file
      .pairs(node, field)
      .map(({ name, at, value = field === 'worker_labels' ? undefined : process.env[name] }) => {
        if (value === undefined)
          throw file.fault(at, `${field}: ${name} has no value here, and none in your environment`);
        return [name, value];
      }),
  );
}

/** The value of a request field, in the form that the API takes. */
function fieldValue(file: RequestYaml, field: string, node: unknown): unknown {
  const text = (): string => file.text(node, field);
  const texts = (): string[] => textsIn(file, node, field);
  switch (field) {
    case 'env':
    case 'secrets':
    case 'worker_labels':
      return variablesIn(file, node, field);
    case 'command':
    case 'resume_args':
      if (file.isList(node)) return texts();
      return splitCommand(text(), (problem) => file.fault(node, `${field} ${problem}`));
    case 'checkpoint_exclude':
    case 'unsent_paths':
      return texts();
    case 'depends_on':
      return texts().map((each) => (/^\d+$/.test(each) ? Number(each) : each));
    case 'requires_gpu':
    case 'auto_resume':
    case 'allow_guests':
    case 'test_resume':
    case 'expand_env':
    case 'unpack':
      return readBoolean(text()) ?? text();
    case 'training_script':
      return text();
    default:
      // The API reads "2" as a number where it wants one. It also names a field that it does not know.
      return file.isList(node) || file.isMapping(node) ? [] : text().trim();
  }
}

function applyEntry(file: RequestYaml, draft: Draft, { key, keyNode, value }: Entry): void {
  const spelled = key.replaceAll('-', '_');
  const field = Object.hasOwn(SYNONYMS, spelled) ? (SYNONYMS[spelled] as string) : spelled;
  draft.places[field] = file.placeOf(keyNode);
  if (file.isEmpty(value)) return;
  if (field === 'script' || field === 'project') {
    draft[field] = localPath(draft.folder, file.text(value, field));
  } else if (field === 'dataset' || field === 'base_model') {
    draft[field === 'dataset' ? field : 'baseModel'] = file.text(value, field);
  } else if (field === 'command') {
    draft.commandLines = file.isList(value) ? undefined : file.text(value, field);
    draft.request.command = file.isList(value) ? (fieldValue(file, field, value) as string[]) : undefined;
  } else if (field === 'setup_command') {
    draft.setupLines = textsIn(file, value, field).join('\n');
  } else if (field === 'env_file') {
    draft.envFiles.push(...textsIn(file, value, field).map((path) => localPath(draft.folder, path)));
  } else if (field === 'requirements') {
    const text = textsIn(file, value, field).join('\n');
    const namesFile = NAMES_A_FILE.test(text.trim());
    draft.requirementsFile = namesFile ? localPath(draft.folder, text.trim()) : undefined;
    draft.request.requirements = namesFile ? undefined : text;
  } else if (field === 'sweep') {
    for (const each of file.entries(value, field)) {
      if (!file.isList(each.value))
        throw file.fault(each.keyNode, `sweep.${each.key} must be a list, such as [1e-3, 1e-4]`);
      draft.sweep[each.key] = file.items(each.value).map((item) => file.json(item, each.key));
    }
  } else if (field === 'training_config_json') {
    if (file.isMapping(value)) draft.config = merged(draft.config, file.configValues(value, key));
    else draft.request[field] = file.isList(value) ? file.json(value, key) : file.text(value, key);
  } else {
    const given = fieldValue(file, field, value);
    const shared = (draft.request as Record<string, unknown>)[field];
    const merges = ['env', 'secrets', 'worker_labels'].includes(field);
    draft.request = {
      ...draft.request,
      [field]: merges ? { ...(shared as object), ...(given as object) } : given,
    };
  }
}

/** The jobs of a YAML or JSON file: one, or those under `jobs`, for which the other fields are defaults. */
export function readJobFile(path: string): Draft[] {
  const file = new RequestYaml(path === '-' ? 'standard input' : path, readTypedFile(path));
  if (file.isEmpty(file.root))
    throw file.fault(file.root, 'it describes no job; start with "script: train.py"');
  const top = file.isList(file.root) ? [] : file.entries(file.root, 'a job file');
  const shared = top.filter(({ key }) => key !== 'jobs');
  const list = file.isList(file.root) ? file.root : top.find(({ key }) => key === 'jobs')?.value;
  const jobs = list === undefined ? [[]] : file.items(list).map((job) => file.entries(job, 'each job'));
  if (jobs.length === 0) throw file.fault(list, 'the list of jobs is empty');
  return jobs.map((own) => {
    const draft = emptyDraft(resolve(dirname(path)));
    for (const entry of [...shared, ...own]) applyEntry(file, draft, entry);
    return draft;
  });
}
