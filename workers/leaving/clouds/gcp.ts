import { z } from 'zod';
import type { Cloud, Outlook } from './cloud.js';
import type { MetadataService } from './metadata-service.js';

const SHUTDOWN_MS = 30_000;
const WAIT_SECONDS = 60;

const Preempted = z.enum(['TRUE', 'FALSE']);

/** Compute Engine's pre-emptions. It names no time: the machine's shutdown begins at once. */
export class Gcp implements Cloud {
  /** Of the last answer. With it, a change between two requests is not missed. */
  private etag: string | undefined;

  constructor(private readonly service: MetadataService) {}

  async outlook(): Promise<Outlook> {
    const { etag } = this;
    this.etag = undefined;
    const query = etag
      ? `?wait_for_change=true&timeout_sec=${WAIT_SECONDS}&last_etag=${encodeURIComponent(etag)}`
      : '';
    const answer = await this.service.ask(`/computeMetadata/v1/instance/preempted${query}`, {
      headers: { 'Metadata-Flavor': 'Google' },
      patienceMs: etag ? (WAIT_SECONDS + 5) * 1000 : undefined,
    });
    const isPreempted = answer.text(Preempted) === 'TRUE';
    this.etag = answer.headers.etag?.toString();
    return isPreempted ? { warning: { what: 'GCP will pre-empt this spot VM', inMs: SHUTDOWN_MS } } : {};
  }
}
