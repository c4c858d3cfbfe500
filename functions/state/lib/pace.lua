-- Each heartbeat of a joined worker is a request to a control plane, so a large fleet is asked for fewer of them.

local BEATS_PER_SECOND, SLOWEST_PACE_MS = 200, 15000

-- The least time between two heartbeats of one joined worker.
local function fleetPace()
  local joined = call('ZCOUNT', key('workers', 'paced'), now, '+inf')
  return math.min(SLOWEST_PACE_MS, math.floor(joined * 1000 / BEATS_PER_SECOND))
end

-- For the whole fleet, when a control plane is lost. Every lease allows for it, since the loss need not show as an
-- outage: the control plane may be back within a tick, or another may go on ticking.
local function timeToReconnect()
  return 4 * fleetPace()
end

local function countInPace(workerId)
  local paced = key('workers', 'paced')
  call('ZREMRANGEBYSCORE', paced, '-inf', now)
  call('ZADD', paced, now + 2 * SLOWEST_PACE_MS, workerId)
  call('PEXPIRE', paced, 2 * SLOWEST_PACE_MS)
end
