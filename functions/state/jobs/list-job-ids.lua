-- One bounded step through the narrowest index that fits, newest first (or by id, for a prefix).
-- args: limit, cursor?, state?, group?, owner?, texts? (lower case; a job must have all), id_prefix?
--       `owner` is '' for jobs that were submitted without a token of their own
-- results: done {job_ids, cursor?, scanned}
--@include ledger

local SCAN_AT_MOST = 1000

if not reached('reporting') or (args.group and not reached('ready')) then return reply('rebuilding') end

local function matches(id)
  local state, group, owner, name = unpack(call('HMGET', key('job', id), 'state', 'group', 'owner', 'name'))
  if args.state and args.state ~= state then return false end
  if args.group and args.group ~= group then return false end
  if args.owner and args.owner ~= (owner or '') then return false end
  local searched = string.lower((name or '') .. '\n' .. (group or ''))
  for _, text in ipairs(args.texts or {}) do
    -- Ids are random, so the "5" of "run 5" is in a third of them.
    local mayBeInId = #args.texts == 1 or #text >= 4
    if not (string.find(searched, text, 1, true) or mayBeInId and string.find(id, text, 1, true)) then return false end
  end
  return true
end

local indexes = { key('jobs') }
if args.state then table.insert(indexes, key('jobs', 'state', args.state)) end
if args.group then table.insert(indexes, key('jobs', 'group', digest(args.group))) end
if args.owner and args.owner ~= '' then table.insert(indexes, key('jobs', 'owner', digest(args.owner))) end
table.sort(indexes, function(a, b) return call('ZCARD', a) < call('ZCARD', b) end)

local index, from, to = indexes[1], '+', '-'
if args.id_prefix then index, from, to = key('ids'), '(' .. args.id_prefix .. '~', '[' .. args.id_prefix end
if args.cursor then from = '(' .. args.cursor end

local members = call('ZREVRANGEBYLEX', index, from, to, 'LIMIT', 0, SCAN_AT_MOST + 1)
local ids, scanned = {}, 0
while scanned < math.min(#members, SCAN_AT_MOST) and #ids < args.limit do
  scanned = scanned + 1
  local id = jobIdIn(members[scanned])
  if matches(id) then table.insert(ids, id) end
end
return reply('done', { job_ids = ids, cursor = scanned < #members and members[scanned] or nil, scanned = scanned })
