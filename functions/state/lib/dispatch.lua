-- Whether dispatch could find anything to do. Whatever makes this true later raises a dispatch event itself.
local function wantsDispatch()
  -- A job within its user's guarantee may start by pre-emption when no worker is free.
  local mayStart = call('EXISTS', key('workers', 'available'), key('guaranteed-users')) > 0
  return (mayStart and call('EXISTS', key('lines')) == 1) or call('EXISTS', key('preemptions')) == 1
end
