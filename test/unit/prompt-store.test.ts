import { expect, test, vi } from 'vitest';
import { promptStore } from '../../functions/host/prompt-store.js';
import { Outage } from '../../shared/runtime/errors.js';
import { listSorted } from '../../shared/storage/objects.js';
import { until } from '../support/until.js';

/** Lists one object, and then never answers again. */
function stallingStore(onClose = () => {}) {
  return {
    async *list() {
      try {
        yield { key: 'first' };
        await new Promise(() => {});
      } finally {
        onClose();
      }
    },
  };
}

test('a listing that its reader leaves early is closed', async () => {
  const onClose = vi.fn();
  for await (const { key } of promptStore(stallingStore(onClose), 60_000).list('')) {
    expect(key).toBe('first');
    break;
  }
  await until(() => onClose.mock.calls.length === 1, 'the listing to close', 5000);
});

test('a listing that stalls is an outage', async () => {
  await expect(listSorted(promptStore(stallingStore(), 10), '')).rejects.toBeInstanceOf(Outage);
});
