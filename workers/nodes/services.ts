import { messageOf } from '../../shared/runtime/errors.js';
import { Deferred } from '../../shared/runtime/waiting.js';

/** A call's result as JSON. */
export type Answer = { value?: unknown } | { error: string };

export type Ask = (service: string, method: string, argument: unknown) => Promise<Answer>;

/** What one member does for rank 0. A method takes at most one argument, and only JSON goes either way. */
export type Remote<Service> = {
  [Method in keyof Service]: Service[Method] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

export function remote<Service>(name: string, ask: Ask): Remote<Service> {
  const call = async (method: string, argument: unknown): Promise<unknown> => {
    const answer = await ask(name, method, argument);
    if ('error' in answer) throw new Error(answer.error);
    return answer.value;
  };
  return new Proxy({} as Remote<Service>, {
    get: (_, method: string) =>
      method === 'then' ? undefined : (argument: unknown) => call(method, argument),
  });
}

/** For a call whose failure means only that the member is lost, which is dealt with elsewhere. */
export function unheeded(call: Promise<unknown> | undefined): void {
  call?.catch(() => {});
}

/** Like `Promise.all`, but it throws only once no member is still at work. */
export async function allAnswers<Value>(calls: Promise<Value>[]): Promise<Value[]> {
  await Promise.allSettled(calls);
  return Promise.all(calls);
}

/** One member's services. A call that comes before its service has been offered waits for that. */
export class Services {
  private readonly byName = new Map<string, Deferred<object>>();
  private readonly stopped = new Deferred<undefined>();

  offer(name: string, service: object): void {
    this.entry(name).resolve(service);
  }

  /** The member will offer nothing more, so no call may wait for that. */
  stopOffering(): void {
    this.stopped.resolve(undefined);
  }

  readonly answer: Ask = async (name, method, argument) => {
    try {
      const entry = this.entry(name);
      const service = entry.value ?? (await Promise.race([entry.promise, this.stopped.promise]));
      if (!service) return { error: 'the script did not start' };
      return { value: await Reflect.get(service, method).call(service, argument ?? undefined) };
    } catch (error) {
      return { error: messageOf(error) };
    }
  };

  private entry(name: string): Deferred<object> {
    const entry = this.byName.get(name) ?? new Deferred();
    this.byName.set(name, entry);
    return entry;
  }
}
