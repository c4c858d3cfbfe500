import { expect, test, vi } from 'vitest';
import { StoreFull, StoreRefused } from '../../shared/storage/store.js';
import { WriteProbe } from '../../shared/storage/write-probe.js';

test.for([new StoreFull('the store', '507'), new StoreRefused('access denied')])(
  'an earlier success no longer counts after a $name',
  async (refusal) => {
    const tryWrite = vi.fn(() => Promise.reject(refusal));
    const probe = new WriteProbe(tryWrite);
    await probe.observe(Promise.resolve());
    await probe.check();
    expect(tryWrite).not.toHaveBeenCalled();
    await expect(probe.observe(Promise.reject(refusal))).rejects.toBe(refusal);
    await expect(probe.check()).rejects.toBe(refusal);
  },
);
