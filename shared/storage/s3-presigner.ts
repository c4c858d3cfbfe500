import {
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  GetObjectCommand,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import type { S3Connection } from './s3-connection.js';
import { type Presigner, StoreAway } from './store.js';

/** A URL cannot be taken back, so this is how long one outlives its attempt. */
const LIFETIME = { expiresIn: 900 };
const PARTS_GONE = new Set(['NoSuchUpload', 'InvalidPart']);

export function s3Presigner(
  s3: S3Connection,
  locate: (key: string) => { Bucket: string; Key: string },
): Presigner {
  // Signing sends nothing to S3, but it may have to renew the credentials.
  const fail = (error: unknown): never => {
    throw s3.explain(error);
  };
  return {
    readUrl: (key) => getSignedUrl(s3.client, new GetObjectCommand(locate(key)), LIFETIME).catch(fail),

    async beginUpload(key) {
      const input = locate(key);
      const { UploadId } = await s3.request(() => s3.client.send(new CreateMultipartUploadCommand(input)));
      if (!UploadId) throw new StoreAway(`the store s3://${s3.bucket} began an upload, but gave it no id`);
      return UploadId;
    },

    partUrl(key, UploadId, PartNumber) {
      const command = new UploadPartCommand({ ...locate(key), UploadId, PartNumber });
      return getSignedUrl(s3.client, command, LIFETIME).catch(fail);
    },

    async putPart(key, UploadId, PartNumber, Body) {
      const input = { ...locate(key), UploadId, PartNumber, Body };
      const { ETag = '' } = await s3.request(() => s3.client.send(new UploadPartCommand(input)));
      return ETag;
    },

    completeUpload(key, UploadId, etags) {
      const Parts = etags.map((ETag, index) => ({ ETag, PartNumber: index + 1 }));
      const input = { ...locate(key), UploadId, MultipartUpload: { Parts } };
      const complete = (): Promise<boolean> =>
        s3.client.send(new CompleteMultipartUploadCommand(input)).then(
          () => true,
          (error) => (PARTS_GONE.has(error.name) ? false : Promise.reject(error)),
        );
      return s3.request(complete, { persistent: true });
    },
  };
}
