import type { Settings } from '../../../shared/config/settings.js';
import type { Slot } from '../../../shared/contracts/attempt-report.js';
import type { ControlLink } from '../../../shared/protocol/control-link.js';
import type { Logger } from '../../../shared/runtime/logger.js';
import type { Uplink } from '../../checkpoint/pack/uplink.js';
import type { StoreAccess } from '../../link/store-access.js';
import type { NodeRuntime } from '../workspace/node-runtime.js';

/** What an attempt needs of the worker that runs it. */
export interface AttemptHost {
  workerId: string;
  pass: string;
  settings: Settings;
  log: Logger;
  link: ControlLink;
  storeAccess: StoreAccess;
  uplink: Uplink;
  runtime: NodeRuntime;
  /** Sends a heartbeat now, rather than at its time. */
  beat(): void;
  /** The same, and tells whether it was answered. */
  beatAndWait(): Promise<boolean>;
  /** Whether the scripts still running here leave room for this one. */
  hasRoomFor(slot: Slot): boolean;
  /**
   * Stops the worker from taking jobs until it passes its check. Resolves once the control plane has been told, or
   * cannot be.
   */
  setAside(reason: string): Promise<void>;
}
