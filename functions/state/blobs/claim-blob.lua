-- Lets a collection delete a blob that no submission named, unless it is wanted. A repeat confirms the claim.
-- args: sha256, claim, start {generation, touches}, grace_ms, named_at, dry_run
-- results: done | wanted | interrupted
--@include blobs

-- Far longer than a delete is waited for.
local CLAIM_MS = 120000

if not reached('ready') or ledger.generation ~= args.start.generation then return reply('interrupted') end

local function isWanted()
  if isBeingDeleted() or (tonumber(blob.touched) or 0) > args.start.touches then return true end
  -- Redis may have forgotten an upload before its last rebuild, and is not told of one by the first release.
  local uploadedAt = 0
  if blob.stored_in ~= ledger.generation then uploadedAt = math.max(args.named_at, tonumber(ledger.rebuilt_at) or 0) end
  for field, value in pairs(blob) do
    if string.find(field, '^pin:') and now < tonumber(value) then return true end
    if string.find(field, '^unused:') then uploadedAt = math.max(uploadedAt, tonumber(blob.uploaded_at)) end
  end
  return args.grace_ms > 0 and now < uploadedAt + args.grace_ms
end

if blob.claim ~= args.claim and isWanted() then return reply('wanted') end
if not args.dry_run then updateBlob({ claim = args.claim, claim_ends = now + CLAIM_MS }) end
return reply('done')
