import { expect, test } from 'vitest';
import { guestsJobView } from '../../functions/http/views/review-view.js';

test('a guest who reviews a job sees nothing that it printed in earlier attempts', () => {
  const output = {
    metrics: { loss: 0.5 },
    unread_lines: 3,
    log_lines: 9,
    last_output_at: '2031-05-04T12:00:00Z',
  };
  expect(guestsJobView({ epoch: 2, attempts: [{ epoch: 1 }, { epoch: 2 }], ...output }, 2)).toEqual(
    expect.objectContaining({
      attempts: [{ epoch: 2 }],
      metrics: {},
      unread_lines: 0,
      log_lines: 0,
      last_output_at: null,
    }),
  );
});
