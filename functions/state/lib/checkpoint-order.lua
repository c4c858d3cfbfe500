-- Makes a checkpoint the one that the job's next attempt resumes from. Returns why it cannot be, or nil.
local function resumeNextFrom(job, checkpointId)
  local list = key('job', job.job_id, 'checkpoints')
  for _, json in ipairs(call('LRANGE', list, 0, -1)) do
    local checkpoint = cjson.decode(json)
    if checkpoint.id == checkpointId then
      if not checkpoint.resumable then return 'not_resumable' end
      call('LREM', list, 1, json)
      call('LPUSH', list, json)
      return nil
    end
  end
  return 'no_checkpoint'
end
