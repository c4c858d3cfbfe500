-- Finds the first of some jobs that does not exist, or is not the given owner's.
-- args: job_ids, owner?
-- results: done {job_id?}
--@include ledger

if not reached('history') then return reply('rebuilding') end

for _, id in ipairs(args.job_ids) do
  local state, owner = unpack(call('HMGET', key('job', id), 'state', 'owner'))
  if not state and not reached('ready') then return reply('rebuilding') end
  if not state or (args.owner and args.owner ~= owner) then return reply('done', { job_id = id }) end
end
return reply('done')
