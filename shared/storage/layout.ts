/** Where everything lies in the store. Users' text is never part of a key. */
export const layout = {
  records: 'records/',
  recordsOf: (jobId: string): string => `records/${jobId}/`,
  submission: (jobId: string): string => `records/${jobId}/submission.json`,
  /** The kind is in the name so that a listing alone tells which jobs are unfinished. */
  stateRecord: (jobId: string, revision: number, kind: RecordKind): string =>
    `records/${jobId}/${padded(revision)}.${kind}.json`,
  batches: 'batches/',
  batch: (batchId: string): string => `batches/${batchId}.json`,
  bundles: 'bundles/',
  bundlesOf: (batchId: string): string => `bundles/${batchId}/`,
  /** The submissions of a large batch's jobs from `first` up to `end`, until each has an object of its own. */
  bundle: (batchId: string, first: number, end: number): string =>
    `bundles/${batchId}/${padded(first)}-${padded(end)}.json`,
  tokens: 'tokens/',
  token: (tokenId: string, event: 'created' | 'revoked'): string => `tokens/${tokenId}.${event}.json`,
  machines: 'machines/',
  machine: (serial: string, token: 'launch' | 'credential'): string => `machines/${serial}/${token}.json`,
  users: 'users/',
  user: (nameHash: string, revision: number): string => `users/${nameHash}/${padded(revision)}.json`,
  workerTokens: (workerId: string): string => `workers/${workerId}/`,
  workerToken: (workerId: string, tokenId: string): string => `workers/${workerId}/${tokenId}.json`,

  identities: 'identity/',
  identity: (storeId: string): string => `identity/${storeId}.json`,

  jobData: 'jobs/',
  dataOf: (jobId: string): string => `jobs/${jobId}/`,
  uploadsOf: (jobId: string): string => `jobs/${jobId}/uploads/`,
  upload: (jobId: string, uploadId: string): string => `jobs/${jobId}/uploads/${uploadId}`,
  logsOf: (jobId: string): string => `jobs/${jobId}/logs/`,
  logSegment: (jobId: string, first: number, end: number): string =>
    `jobs/${jobId}/logs/${padded(first)}-${padded(end)}.log`,
  metricsOf: (jobId: string): string => `jobs/${jobId}/metrics/`,
  /** What the first so many lines of the log said. */
  metrics: (jobId: string, lines: number): string => `jobs/${jobId}/metrics/${padded(lines)}.json`,
  checkpointsOf: (jobId: string): string => `jobs/${jobId}/checkpoints/`,
  /** Holds the manifest, and the packs that this checkpoint added. */
  checkpoint: (jobId: string, checkpointId: string): string => `jobs/${jobId}/checkpoints/${checkpointId}/`,
  heirsOf: (jobId: string): string => `jobs/${jobId}/heirs/`,
  /** Says that another job, the heir, was submitted at this time to start from the checkpoint. */
  heir: (jobId: string, checkpointId: string, heirId: string, at: number): string =>
    `jobs/${jobId}/heirs/${checkpointId}.${heirId}.${at}.json`,
  result: (jobId: string, fence: string): string => `jobs/${jobId}/results/${fence}.json`,
  /** What has arrived of a file that a joined worker is uploading. `owner` is a checkpoint's id, or a result's fence. */
  partsOf: (jobId: string, owner: string, file: string): string => `jobs/${jobId}/parts/${owner}/${file}/`,

  blobs: 'blobs/',
  blobFolder: (sha256: string): string => `blobs/${sha256}/`,
  blob: (sha256: string): string => `blobs/${sha256}/data`,
  blobName: (sha256: string, at: number): string => `blobs/${sha256}/name-${padded(at)}.json`,
};

export type RecordKind = 'open' | 'ended' | 'purged';

function padded(number: number): string {
  return String(number).padStart(15, '0');
}
