-- What Redis knows of some jobs, so that a rebuild fetches only the records that say more.
-- args: job_ids
-- results: done {known: [{revision, unfinished, running}]}; revision is -1 for a job that Redis lacks
--@include jobs

local known = {}
for i, id in ipairs(args.job_ids) do
  local revision, state, hold = unpack(call('HMGET', key('job', id), 'revision', 'state', 'hold'))
  known[i] = {
    revision = tonumber(revision or call('HGET', key('purged'), id)) or -1,
    unfinished = state and not hasEnded(state),
    running = hold and true,
  }
end
return reply('done', { known = known })
