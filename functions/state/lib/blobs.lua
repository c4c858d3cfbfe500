--@include ledger
-- What keeps a collection ("baton gc") away from a blob that no stored submission names. A blob's hash has:
--   pin:<token>     until when a request is using the blob
--   touched         the value of `blob-touches` when a request last pinned or unpinned it
--   unused:<user>   how many of that user's uploads no submission has followed yet
--   uploaded_at     the time of the last upload. A HEAD that finds the blob counts as one.
--   stored_in       the generation of the ledger in which it was stored. Only then are the counts above complete.
--   claim           the collection that is deleting it, until `claim_ends`

-- No less than the longest grace period.
local BLOB_KEPT_MS = 86400000

local blobKey = key('blob', args.sha256)
local blob = readHash(blobKey) or {}

local function updateBlob(changes)
  writeHash(blobKey, blob, changes)
  call('PEXPIRE', blobKey, BLOB_KEPT_MS)
end

local function isBeingDeleted()
  return blob.claim ~= nil and now < tonumber(blob.claim_ends)
end
