import { z } from 'zod';
import type { Cloud, Outlook } from './cloud.js';
import type { Answer, MetadataService } from './metadata-service.js';

const TOKEN_SECONDS = 21_600;
const [UNAUTHORIZED, NOT_FOUND] = [401, 404];

const Token = z.string().regex(/^[\x21-\x7e]+$/);
const Time = z.iso.datetime({ offset: true }).transform(Date.parse);
const InstanceAction = z.object({ action: z.enum(['hibernate', 'stop', 'terminate']), time: Time });
const RebalanceAdvice = z.object({ noticeTime: Time });

/** EC2's spot interruptions and rebalance advice, through IMDSv2. */
export class Aws implements Cloud {
  private token: string | undefined;

  constructor(private readonly service: MetadataService) {}

  async outlook(): Promise<Outlook> {
    const interruption = await this.item('spot/instance-action');
    if (interruption) {
      const { action, time } = interruption.json(InstanceAction);
      return { warning: { what: `AWS will ${action} this spot instance`, inMs: interruption.msUntil(time) } };
    }
    const advice = await this.item('events/recommendations/rebalance');
    return { isAtRisk: advice?.json(RebalanceAdvice) !== undefined };
  }

  /** Undefined if there is none. */
  private async item(name: string): Promise<Answer | undefined> {
    const ask = async (): Promise<Answer> => {
      this.token ??= await this.newToken();
      const headers = { 'X-aws-ec2-metadata-token': this.token };
      const answer = await this.service.ask(`/latest/meta-data/${name}`, { headers });
      // The token has expired.
      if (answer.status === UNAUTHORIZED) this.token = undefined;
      return answer;
    };
    const first = await ask();
    const answer = first.status === UNAUTHORIZED ? await ask() : first;
    return answer.status === NOT_FOUND ? undefined : answer;
  }

  private async newToken(): Promise<string> {
    const headers = { 'X-aws-ec2-metadata-token-ttl-seconds': String(TOKEN_SECONDS) };
    return (await this.service.ask('/latest/api/token', { method: 'PUT', headers })).text(Token);
  }
}
