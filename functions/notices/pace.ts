import { TROUBLES } from '../../shared/contracts/notice.js';
import type { News, Series, Totals } from '../state/series/series.js';

/** In a series of up to this many jobs without a group, each event is reported at once. */
const FEW = 8;
const FIRST_SUMMARY_MS = 3_600_000;
const LONGEST_SUMMARY_MS = 8 * FIRST_SUMMARY_MS;
/** How long after a job's end another may still join its series: see lib/series.lua. */
const LINGER_MS = 15_000;
const LINGER_IF_GROWING_MS = 900_000;

function sizeOf(totals: Totals): number {
  return Object.values(totals).reduce((sum, jobs) => sum + jobs, 0);
}

export function areFewJobs(series: Pick<Series, 'group_key'>, totals: Totals): boolean {
  return !series.group_key && sizeOf(totals) <= FEW;
}

/** How long to wait before reporting a series' end. It grows, since a driver's series ends after each of its jobs. */
function lingerMs({ ends, may_grow }: Series): number {
  return Math.min(1000 * 4 ** (ends - 1), may_grow ? LINGER_IF_GROWING_MS : LINGER_MS);
}

/** When a series' news is to be sent, if nothing more happens. */
export function dueAt(series: Series, news: News): number {
  if (areFewJobs(series, series.totals) && series.sent < FEW) return news.since;
  if (TROUBLES.some((kind) => news.counts[kind] && !series.told[kind])) return news.since;
  const summaryAt = news.since + Math.min(FIRST_SUMMARY_MS * 2 ** series.sent, LONGEST_SUMMARY_MS);
  return series.totals.unfinished > 0 ? summaryAt : Math.min(summaryAt, news.latest + lingerMs(series));
}
