-- Numbers a worker's new process: microseconds on Redis's clock, but above the last one if that has stepped back.
-- args: worker_id
-- results: done {incarnation, present? {incarnation, joined_with?}, fleet_known_ms, checkpoint_format?}
--          `present` is the process that has the id now. Workers have been able to report for `fleet_known_ms`.
--          `checkpoint_format` is the newest that the control plane knows, if one has run.
--@include ledger
--@include workers

local worker = loadWorker(args.worker_id)
local last = worker and tonumber(worker.incarnation) or 0
return reply('done', {
  incarnation = string.format('%.0f', math.max(clock[1] * 1e6 + clock[2], last + 1)),
  present = worker and { incarnation = worker.incarnation, joined_with = tokenOf(worker) } or nil,
  -- The first release kept no rebuilt_at.
  fleet_known_ms = reached('history') and math.abs(now - (ledger.rebuilt_at or 0)) or 0,
  checkpoint_format = ledger.policy and (policy.checkpoint_format or 1),
})
