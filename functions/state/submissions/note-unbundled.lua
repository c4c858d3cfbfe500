-- These jobs' submissions have just been stored. One that was purged meanwhile may have had its clean-up already.
-- args: job_ids
-- results: done
--@include jobs

if not (reached('history') or hasHeadStart()) then return reply('rebuilding') end

for _, id in ipairs(args.job_ids) do
  if wasPurged(id) then scheduleCleanUp(id) end
end
return reply('done')
