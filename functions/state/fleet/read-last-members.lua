-- The members of each job's last attempt, by rank.
-- args: job_ids
-- results: done {members: [[{worker_id, has_survived}] for each job]}
--@include members

local members = {}
for i, id in ipairs(args.job_ids) do
  local attempt = decodeOrNil(call('LINDEX', key('job', id, 'attempts'), -1))
  members[i] = {}
  for place, member in ipairs(attempt and membersOf(attempt) or {}) do
    members[i][place] = { worker_id = member.worker_id, has_survived = not member.lost and isConnected(member.worker_id) }
  end
end
return reply('done', { members = members })
