import { baseNameOf } from '../../../shared/runtime/file-names.js';

const MODEL_EXTENSION =
  /\.(pt|pth|ckpt|chkpt|safetensors|bin|h5|hdf5|keras|onnx|gguf|ggml|msgpack|pkl|pickle|joblib|npz|npy|pb|tflite|pdparams|pdopt|params|weights|model|ubj|cbm|nemo|distcp|eqx|mlmodel)(\.(tar|gz|xz|zst|zip|bz2))?$|\.data-\d+-of-\d+$/i;
const MODEL_WORD = /model|weight|checkpoint|ckpt|snapshot|policy/i;
const STATE_WORD = /state|save|resume|last|best/i;
const NOT_A_SAVE_EXTENSION =
  /\.(log(\.\d+)?|out|err|wandb|csv|tsv|jsonl|ndjson|ya?ml|toml|ini|cfg|md|html?|py[cio]?|ipynb|sh|so|o|c|cpp|cu|lock|pid|png|jpe?g|gif|svg|pdf|mp4|wav|arrow|parquet)$|\.tfevents\./i;
const NOT_A_SAVE_WORD =
  /(^|[^a-z])(args|arguments|config|settings|options|h(yper)?params|meta(data)?|metrics?|history|results?|scores?|stats|logs?|stdout|stderr|vocab|tokenizer|cached?|pretrained|init(ial)?)([^a-z]|$)/i;
const PROGRESS_NAME = /^[a-z_-]*(progress|status|heartbeat|loss(es)?)(\.[a-z]+)?$/i;
const INPUT_FOLDER = /(^|\/)(\.?cache|__pycache__|site-packages|node_modules|pretrained)\//i;
const TRACKER_FOLDER = /(^|\/)wandb\//;
const LOG = /\.(log(\.\d+)?|out|err)$|\.tfevents\./i;
const LOG_WORD = /(^|[^a-z])(logs?|metrics?|history|scalars|loss(es)?|stdout|stderr)([^a-z]|$)/i;
const TEXT = /\.(txt|csv|tsv|jsonl|ndjson)$/i;
const DATA_FOLDER = /(^|\/)data(sets?)?\//i;

/** Whether the name is one that people give to a model's weights. */
export function looksLikeModel(path: string): boolean {
  const name = baseNameOf(path);
  if (INPUT_FOLDER.test(path) || (DATA_FOLDER.test(path) && !MODEL_WORD.test(name))) return false;
  if (MODEL_EXTENSION.test(name)) return true;
  return (
    MODEL_WORD.test(name) &&
    !NOT_A_SAVE_EXTENSION.test(name) &&
    !NOT_A_SAVE_WORD.test(name) &&
    !name.endsWith('.index.json') &&
    !/\.txt$/.test(name)
  );
}

export function isNamedLikeLog(path: string): boolean {
  return LOG.test(path);
}

/** Of a file that grows like a log: whether its name rules out a save that is being written bit by bit. */
export function isSurelyNoSave(path: string): boolean {
  const name = baseNameOf(path);
  if (LOG.test(name)) return true;
  if (MODEL_EXTENSION.test(name)) return false;
  return LOG_WORD.test(name) || (TEXT.test(name) && !MODEL_WORD.test(name) && !STATE_WORD.test(name));
}

export const UNLIKELY = 0;
export const POSSIBLE = 1;
export const LIKELY = 2;
export const WEIGHTS = 3;

/** How surely a file's name makes it the substance of a save. Settings, logs, data and samples are UNLIKELY. */
export function likelihoodOfSave(path: string): number {
  const name = baseNameOf(path);
  const isNamedLikeSave = MODEL_WORD.test(name) || STATE_WORD.test(name);
  if (INPUT_FOLDER.test(path) || (DATA_FOLDER.test(path) && !isNamedLikeSave)) return UNLIKELY;
  if (PROGRESS_NAME.test(name) && !isNamedLikeSave) return UNLIKELY;
  if (MODEL_EXTENSION.test(name)) {
    const isAuxiliary =
      /pretrained|tokenizer|spiece/i.test(name) || (NOT_A_SAVE_WORD.test(name) && !isNamedLikeSave);
    return isAuxiliary ? UNLIKELY : WEIGHTS;
  }
  if (NOT_A_SAVE_EXTENSION.test(name) || NOT_A_SAVE_WORD.test(name) || TRACKER_FOLDER.test(path))
    return UNLIKELY;
  return isNamedLikeSave ? LIKELY : POSSIBLE;
}
