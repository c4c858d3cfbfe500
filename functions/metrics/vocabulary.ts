// The words by which training scripts name things.

const anyOf = (words: string): string => `(?:${words.trim().split(/\s+/).join('|')})`;
const exactly = (words: string): RegExp => new RegExp(`^${anyOf(words)}$`, 'i');
const asPartOfName = (words: string): RegExp =>
  new RegExp(String.raw`(?:^|[/_ .-])${anyOf(words)}(?:$|[/_ @\d-])`, 'i');

const QUALITIES = `loss acc accuracy ppl perplexity reward return score f1 auc auroc precision recall prec map miou
  iou dice bleu rouge wer cer psnr ssim fid mse rmse mae mape r2 nll bpc bpb logloss mlogloss err top-?[15]`;
const SPLITS = 'train training val valid validation validating eval evaluation evaluating test testing';

/** How good a model is. */
export const QUALITY = asPartOfName(QUALITIES);
/** Names that are surely measurements, even with only a space before their number. */
export const WELL_KNOWN = asPartOfName(`${QUALITIES} lr learning.rate grad.norm gnorm mfu`);

export const SPLIT = exactly(SPLITS);
export const NAMES_A_SPLIT = asPartOfName(SPLITS);
/** Before a name, these make it another measurement. */
export const QUALIFIER = exactly(
  String.raw`${SPLITS} best avg\.? average mean max min last running total ema`,
);

/** The surest first, for a line that has several. */
export const STEP_NAMES = [
  /^(?:\w+\/)?(?:global[_-]?steps?|total_timesteps)$/i,
  /^(?:(?:train|trainer)[/_])?_?(?:step|iter|itr|iteration|iter_num|num_updates)$/i,
  exactly('steps iters timestep timesteps update episode round'),
];
export const EPOCH = /^(?:(?:train|trainer)[/_])?epoch$/i;
export const BATCH = exactly('batch batch_idx');

/** Numbers that identify something. */
export const IDENTIFIER =
  exactly(`v_num pid rank local_rank global_rank world_size exitcode errno port line id seed
  version cuda device timestamp _timestamp`);
export const LOG_LEVEL = exactly('info debug warning warn notice');
/** A name does not reach back past these. */
export const PROSE =
  exactly(`a an the and or but of in on at to for from with by is are was were has have had be got
  after before than now new final finished done complete completed current`);
