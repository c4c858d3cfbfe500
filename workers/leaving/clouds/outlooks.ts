import type { Settings } from '../../../shared/config/settings.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import type { Logger } from '../../../shared/runtime/logger.js';
import { pause } from '../../../shared/runtime/waiting.js';
import { Aws } from './aws.js';
import { Azure } from './azure.js';
import type { Cloud, Outlook } from './cloud.js';
import type { CloudName } from './cloud-names.js';
import { Gcp } from './gcp.js';
import { MetadataService } from './metadata-service.js';

const CLOUDS: Record<CloudName, new (service: MetadataService) => Cloud> = {
  aws: Aws,
  gcp: Gcp,
  azure: Azure,
};
/** The same on all three. */
const METADATA_URL = 'http://169.254.169.254';
const LONGEST_PAUSE_MS = 1000;

/** What a cloud says of this machine, again and again until the signal aborts. A fault is logged when it begins, and waited out. */
export async function* outlooksOf(
  name: CloudName,
  { metadataUrl = METADATA_URL, heartbeatMs }: Pick<Settings, 'metadataUrl' | 'heartbeatMs'>,
  log: Logger,
  signal: AbortSignal,
): AsyncGenerator<Outlook> {
  const service = new MetadataService(metadataUrl, signal);
  const cloud = new CLOUDS[name](service);
  try {
    for (
      let isFailing = false;
      !signal.aborted;
      await pause(Math.min(heartbeatMs, LONGEST_PAUSE_MS), signal)
    ) {
      const outlook = await cloud.outlook().catch((error) => {
        if (!isFailing && !signal.aborted)
          log.warn(
            { cause: messageOf(error) },
            `--notice ${name} cannot hear the cloud's warnings; retrying`,
          );
      });
      if (outlook && isFailing) log.info("the cloud's metadata service answers again");
      isFailing = !outlook;
      if (outlook) yield outlook;
    }
  } finally {
    await service.close();
  }
}
