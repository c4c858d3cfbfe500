// What S3's answers mean. A joined worker reads them too, and loads no SDK.
const PASSING_STATUSES = new Set([408, 429, 499, 500, 502, 503, 504]);
const PASSING_ERRORS = new Set([
  'RequestTimeout',
  'RequestTimeTooSkewed',
  'IncompleteBody',
  'OperationAborted',
  'InternalError',
  'SlowDown',
  'NoSuchUpload',
  'BadDigest',
  'XAmzContentSHA256Mismatch',
]);
const INSUFFICIENT_STORAGE = 507;
/** Ceph's and MinIO's. A full disk under MinIO gives the status above. */
const QUOTA_ERRORS = new Set(['QuotaExceeded', 'XMinioAdminBucketQuotaExceeded']);

export function meansFull(status: number | undefined, code: string): boolean {
  return status === INSUFFICIENT_STORAGE || QUOTA_ERRORS.has(code);
}

/** Whether the same request may succeed later. */
export function mayPass(status: number, code: string): boolean {
  return PASSING_STATUSES.has(status) || PASSING_ERRORS.has(code);
}
