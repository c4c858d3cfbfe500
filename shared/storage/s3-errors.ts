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
  'XAmzContentChecksumMismatch',
]);
const INSUFFICIENT_STORAGE = 507;
/** Ceph's and MinIO's. A full disk under MinIO gives the status above. */
const QUOTA_ERRORS = new Set(['QuotaExceeded', 'XMinioAdminBucketQuotaExceeded']);
/** MinIO answers `InvalidAccessKeyId` for an expired session, and every server does for a key that was replaced. */
const STALE_CREDENTIALS = new Set([
  'ExpiredToken',
  'TokenRefreshRequired',
  'InvalidToken',
  'InvalidAccessKeyId',
]);
/** Google's storage gives the first two, with status 400. */
const UNSUPPORTED_ERRORS = new Set(['NotImplemented', 'InvalidArgument', 'MethodNotAllowed']);
const UNSUPPORTED_STATUSES = new Set([405, 501]);

/** The HTTP status behind an error of the SDK. */
export function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
}

export function meansUnsupported(error: Error): boolean {
  return UNSUPPORTED_ERRORS.has(error.name) || UNSUPPORTED_STATUSES.has(statusOf(error) ?? 0);
}

export function meansStaleCredentials(code: string): boolean {
  return STALE_CREDENTIALS.has(code);
}

export function meansFull(status: number | undefined, code: string): boolean {
  return status === INSUFFICIENT_STORAGE || QUOTA_ERRORS.has(code);
}

/** Whether the same request may succeed later. */
export function mayPass(status: number, code: string): boolean {
  return PASSING_STATUSES.has(status) || PASSING_ERRORS.has(code);
}
