import { Readable } from 'node:stream';
import type { Sent, UploadState } from '../../../shared/protocol/transfers.js';
import { noteShortLived } from '../../../shared/runtime/heap.js';
import { ObjectMissing, type Store } from '../../../shared/storage/store.js';
import type { Deps } from '../../deps.js';
import type { Handler } from '../authority/context.js';
import { whileLeased } from '../authority/while-leased.js';
import { abortUpload, beginUpload, completingParts, isUnderWay, joinPieces, presignerFor } from './parts.js';
import { deleteFolder, joiningPieces, piecesOf, writingWhole } from './pieces.js';
import { writeOnce } from './write-once.js';
import { requireRoom, type Target, targetOf } from './write-scope.js';

async function requireUnderWay(store: Store, target: Target, uploadId: string): Promise<void> {
  presignerFor(store, target);
  if (!(await isUnderWay(store, target, uploadId))) throw new ObjectMissing(target.parts);
}

export const grantParts: Handler<'grantParts'> = ({ task, key, upload_id, first, count }, { deps }) =>
  whileLeased(task, deps, async () => {
    const { store } = deps;
    const target = targetOf(task, key);
    const presigner = presignerFor(store, target);
    if (upload_id) await requireUnderWay(store, target, upload_id);
    const id = upload_id ?? (await beginUpload(store, target));
    const urls = Array.from({ length: count }, (_, index) => presigner.partUrl(key, id, first + index));
    return { upload_id: id, urls: await Promise.all(urls) };
  });

export const putPiece: Handler<'putPiece'> = ({ task, key, part, number, bytes }, { deps }) =>
  whileLeased(task, deps, async () => {
    noteShortLived(bytes);
    await deps.store.put(piecesOf(targetOf(task, key), part) + number, bytes, { isScratch: true });
    return {};
  });

export const joinPart: Handler<'joinPart'> = ({ task, key, ...part }, { deps, signal }) =>
  whileLeased(task, deps, async () => {
    const target = targetOf(task, key);
    await requireUnderWay(deps.store, target, part.upload_id);
    return { etag: await joinPieces(deps.store, target, part, signal) };
  });

async function complete(target: Target, sent: Sent, size: number, deps: Deps): Promise<UploadState> {
  const { store } = deps;
  requireRoom(target, size);
  if (sent.kind === 'pieces') return writeOnce(target, joiningPieces(store, target, sent, size), deps);
  const write = completingParts(store, target, sent.upload_id, sent.etags, size);
  if (await isUnderWay(store, target, sent.upload_id)) return writeOnce(target, write, deps);
  return (await store.size(target.key)) === size ? 'stored' : 'lost';
}

export const completeUpload: Handler<'completeUpload'> = ({ task, key, sent, size }, { deps }) =>
  whileLeased(task, deps, async () => ({ state: await complete(targetOf(task, key), sent, size, deps) }));

export const discardUpload: Handler<'discardUpload'> = ({ task, key, upload_id }, { deps }) =>
  whileLeased(task, deps, async () => {
    const { store } = deps;
    const target = targetOf(task, key);
    if (!upload_id) await deleteFolder(store, piecesOf(target));
    else if (await isUnderWay(store, target, upload_id)) await abortUpload(store, target, upload_id);
    return {};
  });

export const putObject: Handler<'putObject'> = ({ task, key, bytes }, { deps }) =>
  whileLeased(task, deps, async () => {
    const target = targetOf(task, key);
    requireRoom(target, bytes.length);
    await target.check?.(Readable.from([bytes]));
    return { state: await writeOnce(target, writingWhole(deps.store, target, bytes), deps) };
  });
