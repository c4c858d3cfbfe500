-- results: done {counters, buckets, oldest_checkpoint_ms}
--@include metrics

local oldest = tonumber(call('ZRANGE', key('checkpoint-times'), 0, 0, 'WITHSCORES')[2])
return reply('done', {
  counters = readHash(key('metrics')) or {},
  buckets = SECONDS_BUCKETS,
  oldest_checkpoint_ms = oldest and now - oldest or 0,
})
