import { grant, grantProbe } from './reads.js';
import { completeUpload, discardUpload, grantParts, joinPart, putObject, putPiece } from './writes.js';

export const TRANSFER_HANDLERS = {
  grant,
  grantProbe,
  grantParts,
  putPiece,
  joinPart,
  completeUpload,
  discardUpload,
  putObject,
};
