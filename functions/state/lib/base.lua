-- Every script starts with this: its one JSON argument, Redis's clock, and the names of all keys.

local args = cjson.decode(ARGV[1])
local call = redis.call
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A key of up to four parts. A script makes dozens of keys, and a table for each would take a good part of its time.
local function key(first, second, third, fourth)
  if fourth then third = third .. ':' .. fourth end
  if third then return 'baton:' .. first .. ':' .. second .. ':' .. third end
  return second and 'baton:' .. first .. ':' .. second or 'baton:' .. first
end

-- Users' text enters a key only as a digest.
local function digest(text)
  return string.sub(redis.sha1hex(text), 1, 24)
end

local function groupKeyOf(owner, name)
  return digest((owner or '') .. '\n' .. name)
end

-- A member of a list of jobs, or of a queue, is order:job_id.
local function jobIdIn(member)
  return string.match(member, '[^:]+$')
end

local function reply(status, fields)
  fields = fields or {}
  fields.status = status
  return cjson.encode(fields)
end

local function readHash(name)
  local flat = call('HGETALL', name)
  if #flat == 0 then return nil end
  local fields = {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

-- Applies changes to a hash and to its copy in Lua. `false` removes a field.
local function writeHash(name, fields, changes)
  local added, removed = {}, {}
  for field, change in pairs(changes) do
    local value = change == true and '1' or change and tostring(change) or nil
    if value ~= fields[field] then
      fields[field] = value
      if value then
        table.insert(added, field)
        table.insert(added, value)
      else
        table.insert(removed, field)
      end
    end
  end
  if #added > 0 then call('HSET', name, unpack(added)) end
  if #removed > 0 then call('HDEL', name, unpack(removed)) end
end

local function decodeOrNil(json)
  return json and cjson.decode(json) or nil
end

local function dueIn(index, limit)
  return call('ZRANGEBYSCORE', index, '-inf', now, 'LIMIT', 0, limit)
end
