-- Whether dispatch could find anything to do. If that comes true later, whatever caused it raises the event, or else the tick.
local function wantsDispatch()
  -- A job within its user's guarantee may start by pre-emption when no worker is free.
  local mayStart = call('EXISTS', key('workers', 'available'), key('guaranteed-users')) > 0
  return (mayStart and call('EXISTS', key('lines')) == 1) or call('EXISTS', key('preemptions')) == 1
end
