export const QUEUE_PREFIX = 'baton:queue';

export const CONTROL_QUEUES = ['dispatch', 'result', 'sweep'] as const;

export function workerQueueName(workerId: string): string {
  return `worker-${workerId}`;
}
