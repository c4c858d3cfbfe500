-- Keeps every collection from deleting a blob for a while, and those that have begun for good.
-- args: sha256, pin
-- results: done | being_deleted
--@include blobs

local PIN_MS = 600000

if isBeingDeleted() then return reply('being_deleted') end
updateBlob({ ['pin:' .. args.pin] = now + PIN_MS, touched = call('INCR', key('blob-touches')), claim = false })
return reply('done')
