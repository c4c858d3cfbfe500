import { dashboardAsset, dashboardPage } from '../dashboard/routes.js';
import type { Route } from '../route.js';
import { listenAsWorker } from './agent/listen.js';
import { readRangeAsWorker } from './agent/read-range.js';
import { callAsWorker, connectWorker } from './agent/routes.js';
import { headBlob } from './blobs/head-blob.js';
import { putBlob } from './blobs/put-blob.js';
import { openChannel } from './channels/open-channel.js';
import { sendFrames } from './channels/send-frames.js';
import { commandWorker } from './fleet/command-worker.js';
import { listWorkers } from './fleet/list-workers.js';
import { cancelGroup } from './groups/cancel-group.js';
import { getGroup } from './groups/get-group.js';
import { getGroupMetrics } from './groups/get-group-metrics.js';
import { getRuns } from './groups/get-runs.js';
import { leaveLease } from './groups/leave-lease.js';
import { takeLease } from './groups/take-lease.js';
import { getDownload } from './install/get-download.js';
import { getScript } from './install/get-script.js';
import { cancelJob } from './jobs/cancel-job.js';
import { getArtifact } from './jobs/get-artifact.js';
import { getCounts } from './jobs/get-counts.js';
import { getFile } from './jobs/get-file.js';
import { getJob } from './jobs/get-job.js';
import { getLogs } from './jobs/get-logs.js';
import { getMetrics } from './jobs/get-metrics.js';
import { getProjectFile, previewProjectFile } from './jobs/get-project-file.js';
import { getRequest } from './jobs/get-request.js';
import { getReview } from './jobs/get-review.js';
import { listCheckpoints } from './jobs/list-checkpoints.js';
import { listFiles } from './jobs/list-files.js';
import { listJobs } from './jobs/list-jobs.js';
import { listProject } from './jobs/list-project.js';
import { listReviews } from './jobs/list-reviews.js';
import { purgeJob } from './jobs/purge-job.js';
import { retryJob } from './jobs/retry-job.js';
import { approveJob, rejectJob } from './jobs/review-job.js';
import { submitBatch } from './jobs/submit-batch.js';
import { submitJob } from './jobs/submit-job.js';
import { uploadDataset } from './jobs/upload-dataset.js';
import { checkStore } from './join/check-store.js';
import { exchange } from './join/exchange.js';
import { getObject } from './join/get-object.js';
import { getSize } from './join/get-size.js';
import { join } from './join/join.js';
import { whileLegacyJoin } from './join/legacy.js';
import { listObjects } from './join/list-objects.js';
import { putObject } from './join/put-object.js';
import { redisTunnel } from './join/redis-tunnel.js';
import { listPools } from './pools/list-pools.js';
import { health } from './service/health.js';
import { metrics } from './service/metrics.js';
import { openApi } from './service/openapi.js';
import { ready } from './service/ready.js';
import { getSession } from './session/get-session.js';
import { signIn } from './session/sign-in.js';
import { signOut } from './session/sign-out.js';
import { collectGarbage } from './store/collect-garbage.js';
import { getUsage } from './store/get-usage.js';
import { createToken } from './tokens/create-token.js';
import { listTokens } from './tokens/list-tokens.js';
import { revokeToken } from './tokens/revoke-token.js';
import { listUsers } from './users/list-users.js';
import { setUser } from './users/set-user.js';

export const ROUTES: Route[] = [
  submitJob,
  submitBatch,
  listJobs,
  getCounts,
  getJob,
  cancelJob,
  uploadDataset,
  getArtifact,
  listFiles,
  getFile,
  listCheckpoints,
  getLogs,
  getMetrics,
  getRequest,
  listProject,
  getProjectFile,
  previewProjectFile,
  listReviews,
  getReview,
  approveJob,
  rejectJob,
  retryJob,
  purgeJob,
  openChannel,
  sendFrames,
  putBlob,
  headBlob,
  getUsage,
  collectGarbage,
  getGroup,
  getRuns,
  getGroupMetrics,
  cancelGroup,
  takeLease,
  leaveLease,
  listWorkers,
  ...commandWorker,
  listPools,
  listUsers,
  setUser,
  createToken,
  listTokens,
  revokeToken,
  signIn,
  getSession,
  signOut,
  connectWorker,
  callAsWorker,
  readRangeAsWorker,
  listenAsWorker,
  getScript,
  getDownload,
  join,
  exchange,
  ...[redisTunnel, checkStore, getObject, putObject, getSize, listObjects].map(whileLegacyJoin),
  health,
  ready,
  metrics,
  openApi(() => ROUTES),
  dashboardPage,
  dashboardAsset,
];
