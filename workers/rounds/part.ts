// What rank 0 and the members tell each other about checkpoints. A part is one member's share of a checkpoint.
import type { Entry, FileFacts } from '../../shared/checkpoint/manifest-format.js';
import type { ScriptEnding } from '../checkpoint/final-checkpoint.js';
import type { LogsOrder, StoredLogs } from '../checkpoint/grown-logs.js';
import type { Stakes } from '../checkpoint/pacing.js';
import type { Place } from '../checkpoint/pack/places.js';
import { factsOf, type StoredFile } from '../checkpoint/pack/stored-state.js';
import type { SaveBeat } from './save-beats.js';

export const PARTS = 'parts';

/** A member's output at one look. Times are ages, since the members' clocks differ. */
export interface PartLook extends Stakes {
  /** Its script has created BATON_COMMIT_FILE, and that request has not been copied. */
  hasCommit: boolean;
  unsettled: { why: string; stuckMs: number; isWriting: boolean } | undefined;
  hasChanges: boolean;
  isEmpty: boolean;
  /** Its script exited with 0. */
  isDone: boolean;
  changedMsAgo: number;
  /** Rises whenever its changes may be others than at the last look. */
  version: number;
  beat: SaveBeat;
  pollMs: number;
}

/** `commit` is a copy for the member's own request, and `vouched` one for the request of others. */
export type CopyTerms = 'settled' | 'commit' | 'vouched';

/** Since the last checkpoint. A folder that is removed takes along what other members wrote in it. */
export interface Removals {
  removed: string[];
  /** Numbered saves, also those that came and went between two checkpoints. */
  rotated: string[];
}

/** The names of what has changed. */
export interface Outline extends Removals {
  written: (Pick<Entry, 'path' | 'type' | 'mode' | 'mtime_us'> & { isBackground?: boolean })[];
}

export type Item = Exclude<Entry, { type: 'file' }> | (FileFacts & { type: 'file'; place: Place });

export function itemOf(file: StoredFile): Item {
  return { ...factsOf(file), type: 'file', place: file.place };
}

/** A part whose packs are in the store. */
export interface StoredPart extends Removals {
  written: Item[];
  /** What the script found in its folder, and no checkpoint of this job holds yet. */
  found: Item[];
  /** Unchanged, but now in another pack. */
  moved: Item[];
  uploadedBytes: number;
  newSave: boolean;
  savedMsAgo: number | undefined;
  doubt: number | undefined;
  warnings: string[];
}

export interface UploadOrder {
  round: number;
  checkpointId: string;
  /** The keys of the last checkpoint's packs of blocks. Any other that a member knows may have been deleted. */
  livePacks: string[];
}

export interface Copied {
  /** Why no copy could be made. */
  problem?: string;
  addsSomething?: boolean;
  /** More than logs and progress. */
  hasSave?: boolean;
}

/** Each member makes a copy. The copies are kept as a round, or dropped, for all; and a round is then uploaded. */
export interface PartService {
  look(isUrgent: boolean): Promise<PartLook>;
  outline(): Promise<Outline>;
  copy(order: { copy: number; terms: CopyTerms }): Promise<Copied>;
  /** Takes note of a commit, without copying it. */
  takeCommit(): Promise<void>;
  /** Whether the save is still as it was at the last copy. */
  confirm(): Promise<boolean>;
  /** Without a copy, its part of the round is what it has captured before. */
  keep(order: { copy: number | undefined; round: number }): void;
  drop(copy: number): void;
  /** Lets a script that has committed go on. */
  answer(): Promise<void>;
  upload(order: UploadOrder): Promise<StoredPart>;
  settle(result: { isCommitted: boolean; doubt?: number | undefined; hasSave?: boolean }): void;
  areLogsDue(order: Pick<LogsOrder, 'lastId'>): Promise<boolean>;
  /** Its share of a refresh. The upload of a round cuts it short. */
  storeLogs(order: LogsOrder): Promise<StoredLogs<Item>>;
  /** How its script ended. Undefined if its worker never got as far as deciding that. */
  ending(): ScriptEnding | undefined;
  /** Copies nothing, since no script is left to change its output. */
  copyLeft(order: { copy: number; how: Exclude<ScriptEnding, 'killed'> }): Promise<Copied>;
}
