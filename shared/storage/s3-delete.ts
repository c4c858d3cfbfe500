import { createHash, getFips } from 'node:crypto';
import { DeleteObjectCommand } from '@aws-sdk/client-s3';
import pLimit from 'p-limit';
import { crc32Of } from './s3-checksums.js';
import type { S3Connection } from './s3-connection.js';
import { meansUnsupported } from './s3-errors.js';
import type { S3Call } from './s3-requests.js';
import { elementsOf, escaped, textOf } from './s3-xml.js';
import { StoreAway, StoreRefused } from './store.js';

const KEYS_PER_BATCH = 1000;
const SINGLES_AT_ONCE = 16;
const XML_NAMESPACE = 'http://s3.amazonaws.com/doc/2006-03-01/';

async function batchCall(keys: string[]): Promise<S3Call> {
  const objects = keys.map((key) => `<Object><Key>${escaped(key)}</Key></Object>`).join('');
  const body = Buffer.from(
    `<?xml version="1.0" encoding="UTF-8"?><Delete xmlns="${XML_NAMESPACE}">${objects}<Quiet>true</Quiet></Delete>`,
  );
  // Every server takes the MD5, and some nothing else. A Node in FIPS mode has none.
  const checksum: Record<string, string> = getFips()
    ? { 'x-amz-checksum-crc32': await crc32Of([body]) }
    : { 'content-md5': createHash('md5').update(body).digest('base64') };
  return {
    method: 'POST',
    query: { delete: '' },
    headers: { 'content-type': 'application/xml', ...checksum },
    body,
  };
}

/** Deletes objects in batches, or one by one on a server that has no batches, such as Google's. */
export class S3Deleter {
  private hasBatches = true;

  constructor(private readonly s3: S3Connection) {}

  async delete(keys: string[]): Promise<void> {
    for (let first = 0; first < keys.length; first += KEYS_PER_BATCH) {
      const batch = keys.slice(first, first + KEYS_PER_BATCH);
      if (this.hasBatches) await this.tryBatch(batch);
      if (!this.hasBatches) await this.deleteEach(batch);
    }
  }

  private async tryBatch(keys: string[]): Promise<void> {
    const call = await batchCall(keys);
    const answer = await this.s3.request(() =>
      this.s3.requests.send(call).catch((error) => {
        if (!meansUnsupported(error)) throw error;
        this.hasBatches = false;
      }),
    );
    for (const failure of elementsOf(answer?.text ?? '', 'Error')) {
      const [key, code, message] = ['Key', 'Code', 'Message'].map((name) => textOf(failure, name));
      if (code === 'NoSuchKey') continue;
      const Failure = code === 'AccessDenied' ? StoreRefused : StoreAway;
      throw new Failure(`the store did not delete ${key}: ${message ?? code}`);
    }
  }

  private async deleteEach(keys: string[]): Promise<void> {
    const { s3 } = this;
    const limit = pLimit(SINGLES_AT_ONCE);
    const deleteOne = (Key: string): Promise<unknown> =>
      s3.client.send(new DeleteObjectCommand({ Bucket: s3.bucket, Key })).catch((error) => {
        if (error.name !== 'NoSuchKey') throw error;
      });
    await limit.map(keys, (key) => s3.request(() => deleteOne(key))).finally(() => limit.clearQueue());
  }
}
