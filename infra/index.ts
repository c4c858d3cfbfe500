// What `import ... from 'baton-grid'` gives. Every name here is kept working in later releases.
export { Baton } from '../shared/client/baton.js';
export type { ClientOptions } from '../shared/client/connection.js';
export type { DownloadOptions } from '../shared/client/download.js';
export type { Driver, DriverOptions } from '../shared/client/driver.js';
export { ApiError, JobError, Unreachable, WaitTimeout } from '../shared/client/errors.js';
export type { GroupHandle } from '../shared/client/group-handle.js';
export type { JobHandle } from '../shared/client/job-handle.js';
export type { JobFilter } from '../shared/client/listing.js';
export type { Progress } from '../shared/client/progress.js';
export type { Attempt, Checkpoint, Group, Job, LogLine } from '../shared/contracts/job.js';
export type { JobRequest } from '../shared/contracts/job-request.js';
export type { Pool } from '../shared/contracts/pool.js';
export type { ErrorCode, JobState } from '../shared/contracts/states.js';
export type { Worker } from '../shared/contracts/worker.js';
export { type LocalBaton, type LocalOptions, startLocal } from './local/local-mode.js';
