import { z } from 'zod';
import type { Cloud, Outlook, Warning } from './cloud.js';
import type { MetadataService } from './metadata-service.js';

const headers = { Metadata: 'true' };
/** The first request switches Scheduled Events on, which may take two minutes. */
const FIRST_ANSWER_MS = 130_000;

/** The kinds of event that end a machine's processes. `Freeze` only pauses them for seconds. */
const ENDINGS = new Map([
  ['Preempt', { what: 'Azure will evict this spot VM', comesBack: false }],
  ['Terminate', { what: 'Azure will delete this VM', comesBack: false }],
  ['Reboot', { what: 'Azure will reboot this VM', comesBack: true }],
  ['Redeploy', { what: 'Azure will move this VM to another host', comesBack: true }],
]);

const Name = z.string().regex(/^[\w.-]+$/);
const Schedule = z.object({
  Events: z.array(
    z.object({
      EventType: z.string(),
      Resources: z.array(z.string()),
      // Blank once the event has started.
      NotBefore: z
        .string()
        .transform((time) => (time ? Date.parse(time) : null))
        .pipe(z.number().nullable()),
    }),
  ),
});

/** Azure's Scheduled Events. They are never approved, since that would bring them forward for every machine that they name. */
export class Azure implements Cloud {
  private patienceMs: number | undefined = FIRST_ANSWER_MS;

  constructor(private readonly service: MetadataService) {}

  async outlook(): Promise<Outlook> {
    const path = '/metadata/scheduledevents?api-version=2020-07-01';
    const answer = await this.service.ask(path, { headers, patienceMs: this.patienceMs });
    const { Events } = answer.json(Schedule);
    this.patienceMs = undefined;
    if (!Events.some(({ EventType }) => ENDINGS.has(EventType))) return {};
    // The events of a whole scale set or availability set come to each of its machines.
    const ownName = await this.ownName();
    const warnings = Events.flatMap(({ EventType, Resources, NotBefore }): Warning[] => {
      const ending = ENDINGS.get(EventType);
      if (!ending || !Resources.some((name) => name.toLowerCase() === ownName)) return [];
      if (NotBefore !== null) return [{ what: ending.what, inMs: answer.msUntil(NotBefore) }];
      // A reboot stays listed for minutes after the machine is back.
      return ending.comesBack ? [] : [{ what: ending.what, inMs: 0 }];
    });
    return { warning: warnings.sort((a, b) => a.inMs - b.inMs)[0] };
  }

  private async ownName(): Promise<string> {
    const path = '/metadata/instance/compute/name?api-version=2021-02-01&format=text';
    return (await this.service.ask(path, { headers })).text(Name).toLowerCase();
  }
}
