import { UserError } from '../../../shared/runtime/errors.js';
import { type ConfigValues, type Draft, jsonOfObject } from './draft.js';
import { RequestYaml } from './request-yaml.js';

/** A config in YAML or JSON. */
export function parseConfig(name: string, text: string): ConfigValues {
  const file = new RequestYaml(name, text);
  return file.configValues(file.root, 'a config');
}

/** The JSON of `whole`, with `json` at that path within it. */
function withValueAt(key: string, whole: string | undefined, path: string[], json: string): string {
  const [step, ...rest] = path;
  if (step === undefined) return json;
  const file = new RequestYaml(key, whole === undefined || whole === 'null' ? '{}' : whole);
  if (file.isMapping(file.root)) {
    const values = file.configValues(file.root, key);
    const before = Object.hasOwn(values, step) ? values[step] : undefined;
    return jsonOfObject({ ...values, [step]: withValueAt(key, before, rest, json) });
  }
  const items = file.isList(file.root) ? file.items(file.root).map((item) => file.json(item, key)) : [];
  if (!/^\d+$/.test(step) || Number(step) >= items.length) {
    throw new UserError(
      `Cannot set ${key}: the config has ${whole?.slice(0, 60)} there, which has no ${step}.`,
    );
  }
  return `[${items.with(Number(step), withValueAt(key, items[Number(step)], rest, json)).join(', ')}]`;
}

/** Sets one key as an override does in Hydra: `model.lr` is `lr` within `model`, and `layers.0` a list's first item. */
export function overridden(config: ConfigValues, key: string, json: string): ConfigValues {
  const [first = '', ...path] = key.split('.');
  if (Object.hasOwn(config, key) || [first, ...path].includes('')) return { ...config, [key]: json };
  return {
    ...config,
    [first]: withValueAt(key, Object.hasOwn(config, first) ? config[first] : undefined, path, json),
  };
}

/** Lays one config over another. As in Hydra's files a key with dots is only a name, unless it leads into the config. */
export function merged(config: ConfigValues, later: ConfigValues): ConfigValues {
  let all = config;
  for (const [key, json] of Object.entries(later)) {
    const leadsIn = String(config[key.split('.')[0] ?? '']).startsWith('{');
    all = leadsIn ? overridden(all, key, json) : { ...all, [key]: json };
  }
  return all;
}

/** A draft's whole config, with any that it has as text. */
export function configOf({ request, config }: Draft): ConfigValues {
  const text = request.training_config_json;
  return typeof text === 'string' ? merged(parseConfig('training_config_json', text), config) : config;
}
