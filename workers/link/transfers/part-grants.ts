import { GRANT_LASTS_MS, MOST_PARTS, PARTS_PER_GRANT } from '../../../shared/protocol/transfers.js';
import { PromiseCache } from '../../../shared/runtime/promise-cache.js';
import { granted, type TransferContext } from './transfer-context.js';

/** The id of one multipart upload, and its presigned URLs, which are granted a run of parts at a time. */
export class PartGrants {
  /** Set once the upload has begun. */
  uploadId: string | undefined;
  private readonly runs = new PromiseCache<string[]>(2, GRANT_LASTS_MS);
  /** Signing takes time, so a small object gets no more URLs than it needs. */
  private readonly firstCount: number;

  constructor(
    private readonly context: TransferContext,
    private readonly key: string,
    expectedParts: number,
  ) {
    this.firstCount = Math.min(expectedParts, PARTS_PER_GRANT);
  }

  /** The first grant begins the upload. All callers share it, so that there is only one. */
  async begin(): Promise<string> {
    if (!this.uploadId) await this.runFrom(1);
    return this.uploadId as string;
  }

  async urlOf(number: number): Promise<string> {
    await this.begin();
    const first = this.firstOfRun(number);
    return (await this.runFrom(first))[number - first] ?? '';
  }

  forgetUrlOf(number: number): void {
    this.runs.forget(`${this.firstOfRun(number)}`);
  }

  private firstOfRun(number: number): number {
    return number <= this.firstCount ? 1 : number - ((number - this.firstCount - 1) % PARTS_PER_GRANT);
  }

  private runFrom(first: number): Promise<string[]> {
    return this.runs.get(`${first}`, async () => {
      const { link, task } = this.context;
      const count = first === 1 ? this.firstCount : Math.min(PARTS_PER_GRANT, MOST_PARTS - first + 1);
      const request = { task, key: this.key, upload_id: this.uploadId, first, count };
      const { upload_id, urls } = await granted(link.grantParts(request));
      this.uploadId = upload_id;
      return urls;
    });
  }
}
