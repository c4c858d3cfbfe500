import type { Settings } from '../../shared/config/settings.js';

/** What a worker's owner can type about a job that waits for review. Logs are shared, so it holds no credentials. */
export function reviewAdvice(jobId: string, { joinUrl, token }: Settings): string {
  const api = joinUrl ? new URL(joinUrl) : undefined;
  const job = api ? `${jobId} --url ${api.origin}${api.pathname.replace(/\/+$/, '')}` : jobId;
  const needs = api && token ? ". With this worker's token in BATON_TOKEN" : '';
  return `a job waits for review${needs}: baton review ${job}, then baton approve ${job}, or baton reject ${job}`;
}
