import { grant, grantProbe } from './reads.js';
import { completeUpload, discardUpload, grantParts, putObject, putPiece } from './writes.js';

export const TRANSFER_HANDLERS = {
  grant,
  grantProbe,
  grantParts,
  putPiece,
  completeUpload,
  discardUpload,
  putObject,
};
