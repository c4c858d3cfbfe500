--@include job-indexes
--@include user-settings
-- Notes what users are to be told of, in the same step as the change. Nothing is written for a user with no URL.
-- A series is the jobs whose events share notices: a group, a large batch, or jobs that were submitted in a row.
-- A job's hash gets three fields that are in no record:
--   series       the id of its series
--   end_awaited  the series counts it as unfinished
--   secret_free  which of its name and group are known to hold none of its secrets

local LARGE_BATCH = 9
local IN_A_ROW_MS = 15000
local DRIVERS_WINDOW = 32
local GATHER_MS = 1000
local EVENTS_KEPT_OF_A_KIND = 10
local KEPT_IDLE_MS, KEPT_BUSY_MS = 3600000, 30 * 86400000

local function wantsNotices(job)
  return policy.notify or settingsOfOwner(job).notify_url ~= nil
end

local function loadSeries(id)
  return decodeOrNil(call('GET', key('series', id)))
end

-- A group counts its own jobs, also those that ended before its user had a URL.
local function totalsOf(series)
  if not series.group_key then return series.totals end
  local totals = { unfinished = 0 }
  for state, jobs in pairs(readHash(key('group', series.group_key)) or {}) do
    local name = hasEnded(state) and string.lower(state) or 'unfinished'
    totals[name] = (totals[name] or 0) + jobs
  end
  return totals
end

local function saveSeries(series)
  series.revision = series.revision + 1
  local isBusy = series.news or series.sealed or totalsOf(series).unfinished > 0
  call('SET', key('series', series.id), cjson.encode(series), 'PX', isBusy and KEPT_BUSY_MS or KEPT_IDLE_MS)
end

local function wakeSeries(series)
  call('ZADD', key('due-series'), 'LT', now + GATHER_MS, series.id)
end

local function inARowKey(job)
  return key('latest-series', digest(job.owner or ''))
end

-- For the jobs that were already there when their user got a URL.
local function earlierSeriesId(job)
  return 'earlier-' .. digest(job.owner or '')
end

local function seriesOf(job)
  return loadSeries(job.series) or {
    id = job.series, owner = job.owner, group_key = job.group and groupKeyOf(job.owner, job.group),
    may_grow = job.group ~= nil or job.series == earlierSeriesId(job),
    revision = 0, totals = { unfinished = 0 }, told = {}, sent = 0, ends = 0,
  }
end

local function recount(series, name, step)
  series.totals[name] = math.max(0, (series.totals[name] or 0) + step)
end

local function seriesIdFor(job, isEarlier)
  if job.group then return 'group-' .. groupKeyOf(job.owner, job.group) end
  if isEarlier then return earlierSeriesId(job) end
  if tonumber(job.request_jobs) >= LARGE_BATCH then return 'batch-' .. job.request_id end
  local id = call('GET', inARowKey(job)) or 'row-' .. job.job_id .. '-' .. now
  call('SET', inARowKey(job), id, 'PX', IN_A_ROW_MS)
  return id
end

-- `endedAs` is the state that a retried job leaves.
local function joinSeries(job, id, endedAs)
  local isBack = endedAs and job.series == id
  writeHash(key('job', job.job_id), job, { series = id, end_awaited = true })
  if job.group then return end
  local series = seriesOf(job)
  recount(series, 'unfinished', 1)
  if isBack then recount(series, string.lower(endedAs), -1) end
  saveSeries(series)
end

-- The secrets are deleted as the job completes, so its labels are compared with them while they are there.
local function checkLabels(job)
  local secrets = job.needs_secrets and not job.secret_free and decodeOrNil(call('GET', key('job', job.job_id, 'secrets')))
  if not secrets then return end
  local free = ''
  for _, label in ipairs({ 'name', 'group' }) do
    local isFree = true
    for _, value in pairs(secrets) do
      local text = job[label] or ''
      -- No label is long, so a long secret can only be there in part.
      local secret = string.match(string.sub(value, 1, 64), '^%s*(.-)%s*$')
      if secret ~= '' and string.find(text, secret, 1, true) then isFree = false end
    end
    free = free .. (isFree and label or '') .. ' '
  end
  writeHash(key('job', job.job_id), job, { secret_free = free })
end

local function labelOf(job, label)
  if job.needs_secrets and not string.find(job.secret_free or '', label, 1, true) then return nil end
  return job[label]
end

-- Of several members, an event names only one that it is about.
local function workerToName(attempt, kind)
  for _, member in ipairs(attempt.members or {}) do
    if member.rank == attempt.rank_at_fault or (kind == 'awaits_review' and member.review == 'waiting') then return member.worker_id end
  end
  return not attempt.members and attempt.worker_id or nil
end

local function addEvent(series, job, kind)
  local news = series.news or { since = now, counts = {}, events = {} }
  series.news, news.latest = news, now
  news.group = news.group or labelOf(job, 'group')
  news.counts[kind] = (news.counts[kind] or 0) + 1
  if news.counts[kind] <= EVENTS_KEPT_OF_A_KIND then
    local attempt = decodeOrNil(call('LINDEX', key('job', job.job_id, 'attempts'), -1)) or {}
    table.insert(news.events, {
      kind = kind, at = now, job_id = job.job_id, name = labelOf(job, 'name'), epoch = attempt.epoch,
      worker_id = workerToName(attempt, kind), error_code = job.error_code, exit_code = tonumber(job.exit_code),
    })
  end
  saveSeries(series)
  wakeSeries(series)
end

-- Whether the job's events are noted. One that is older than its user's URL joins a series here.
local function isFollowed(job)
  if not job.end_awaited then
    if not wantsNotices(job) then return false end
    joinSeries(job, seriesIdFor(job, true))
  end
  checkLabels(job)
  return true
end

-- `kind` is stalled, silent or started_over, and concerns the job's latest attempt.
local function noteEvent(job, kind)
  if not hasEnded(job.state) and isFollowed(job) then addEvent(seriesOf(job), job, kind) end
end

local function noteEnd(job)
  local series, kind = seriesOf(job), string.lower(job.state)
  writeHash(key('job', job.job_id), job, { end_awaited = false })
  recount(series, 'unfinished', -1)
  recount(series, kind, 1)
  -- A driver submits its next job when it has a result. A long queue is no driver's, and must not draw in single jobs.
  if string.find(series.id, '^row') and series.totals.unfinished < DRIVERS_WINDOW then
    call('SET', inARowKey(job), series.id, 'PX', IN_A_ROW_MS)
  end
  addEvent(series, job, kind)
end

-- For a job that is new, retried, or back from its record. One that comes back as ended is not announced again.
local function noteArrival(job, endedAs)
  if hasEnded(job.state) or job.end_awaited or not wantsNotices(job) then return end
  joinSeries(job, seriesIdFor(job), endedAs)
end

local function noteChange(before, job)
  if before.state == job.state then return end
  if hasEnded(before.state) then return noteArrival(job, before.state) end
  if not isFollowed(job) then return end
  if hasEnded(job.state) then return noteEnd(job) end
  -- With the same epoch, a lost worker has come back to a review that is known.
  if job.state == 'PENDING_REVIEW' and before.epoch ~= job.epoch then addEvent(seriesOf(job), job, 'awaits_review') end
end

-- A worker of the first release can end a job with its own scripts, which note nothing.
local function noteMissedEnd(job)
  if job.end_awaited and hasEnded(job.state) then noteEnd(job) end
end

local function noteRemoval(job)
  local series = job.end_awaited and loadSeries(job.series)
  if not series then return end
  recount(series, 'unfinished', -1)
  saveSeries(series)
  wakeSeries(series)
end
