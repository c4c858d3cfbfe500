-- Takes or keeps the lead of a rebuild, and moves it on. Phases: loading, reporting, history, ready.
-- args: leader, generation? (absent when taking the lead), phase?,
--       store_ids (with a phase: the markers of the store that the leader reads)
-- results: done {generation, phase, was_ready, pace_ms} | not_leader
--@include ledger

local LEAD_MS = 3000

local function endHeadStart()
  writeHash(key('ledger'), ledger, { head_start = false })
  call('UNLINK', key('checked'), key('to-check'))
end

if args.generation then
  if phase == 'lost' or ledger.generation ~= args.generation or ledger.leader ~= args.leader then return reply('not_leader') end
elseif phase == 'ready' or not ledger.policy then
  return reply('not_leader')
elseif phase == 'lost' then
  phase = 'loading'
  writeHash(key('ledger'), ledger, {
    format = STATE_FORMAT, run_id = runId, generation = args.leader, phase = phase, rebuilt_at = now,
    was_ready = ledger.phase == 'ready',
  })
  endHeadStart()
elseif ledger.leader ~= args.leader and now < tonumber(ledger.lead_until) then
  return reply('not_leader')
end

local changes = { leader = args.leader, lead_until = now + LEAD_MS }
if args.phase and not reached(args.phase) then
  changes.phase, changes.rebuilt_from = args.phase, table.concat(args.store_ids, ' ')
  -- Deadlines begin to count again from here.
  if not reached('history') then changes.resumed_at = now end
  if args.phase == 'history' then endHeadStart() end
end
writeHash(key('ledger'), ledger, changes)
return reply('done', {
  generation = ledger.generation, phase = ledger.phase, was_ready = ledger.was_ready ~= nil, pace_ms = fleetPace(),
})
