const LOWER_IS_BETTER = /^(loss|ppl|perplexity|err|error|mse|rmse|mae|nll|wer|cer|fid|bpb|bpc)$/;
const HIGHER_IS_BETTER =
  /^(acc\d*|accuracy|top\d|f1|auc|auroc|reward|return|score|bleu|rouge\w*|map\d*|m?iou|dice|precision|recall|psnr|ssim|r2)$/;
const HELD_OUT = /^(val|valid|validation|eval|test|dev)$/;
// A loss scale is no loss, and the spread of a reward is no reward.
const BOOKKEEPING = /^(lr|rate|scale|std|norm|time|runtime|second|sec|eta|mem|memory|flos)$/;

function hasWord(name: string, pattern: RegExp): boolean {
  const words = name.toLowerCase().split(/[^a-z\d]+/);
  return words.some((word) => pattern.test(word));
}

/** Which way a number improves, going by its name. */
export function betterWhen(name: string): 'lower' | 'higher' | undefined {
  if (hasWord(name, BOOKKEEPING)) return undefined;
  if (hasWord(name, LOWER_IS_BETTER)) return 'lower';
  return hasWord(name, HIGHER_IS_BETTER) ? 'higher' : undefined;
}

function weightOf(name: string): number {
  const better = betterWhen(name);
  if (!better) return hasWord(name, BOOKKEEPING) ? -1 : 0;
  return (better === 'lower' ? 2 : 1) + (hasWord(name, HELD_OUT) ? 2 : 0);
}

/** Those that say most about a run come first: losses before scores, and held-out data before training data. */
export function byImportance<T>(items: T[], nameOf: (item: T) => string): T[] {
  return items.toSorted((a, b) => weightOf(nameOf(b)) - weightOf(nameOf(a)));
}
