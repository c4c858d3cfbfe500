-- args: job_ids
-- results: done {job_ids}, those of them that were purged
--@include jobs

if not reached('ready') then return reply('rebuilding') end

local purged = {}
for _, id in ipairs(args.job_ids) do
  if wasPurged(id) then table.insert(purged, id) end
end
return reply('done', { job_ids = purged })
