local SECONDS_BUCKETS = { 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, 7200 }

local function count(name, amount)
  call('HINCRBYFLOAT', key('metrics'), name, amount or 1)
end

local function observe(name, ms)
  local seconds, bucket = math.max(0, ms) / 1000, '+Inf'
  for i = #SECONDS_BUCKETS, 1, -1 do
    if seconds <= SECONDS_BUCKETS[i] then bucket = SECONDS_BUCKETS[i] end
  end
  count(name .. ':' .. bucket)
  count(name .. ':sum', seconds)
end
