-- Adds a chunk of lines to the log's tail. Numbers here count the attempt's own lines, from 0.
-- args: job_id, fence, first, lines; ARGV[2] is the chunk
-- results: done {accepted, stored, tail_bytes} | fenced | unknown
--          `accepted` says where to go on: it stays put when the tail is full, and falls when Redis lost lines.
--@include attempts

local TAIL_LIMIT_BYTES = 2 * 1024 * 1024
local CHUNK_OVERHEAD_BYTES = 64

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not hasLease(job, args.fence) then return refuse(job, args.job_id, args.fence, 'log') end

local attempt = currentAttempt(job)
if not attempt.log_base then return reply('unknown') end

local total, tailBytes = tonumber(job.log_lines or 0), tonumber(job.log_tail_bytes or 0)
if total < attempt.log_base then
  attempt.log_base = total
  saveAttempt(job, attempt)
end

if args.lines > 0 and attempt.log_base + args.first == total and tailBytes < TAIL_LIMIT_BYTES and not attempt.reported then
  local bytes = #ARGV[2] + CHUNK_OVERHEAD_BYTES
  call('XADD', key('job', job.job_id, 'log'), (total + args.lines) .. '-0', 'first', tostring(total), 'bytes', tostring(bytes), 'text', ARGV[2])
  total, tailBytes = total + args.lines, tailBytes + bytes
  writeHash(key('job', job.job_id), job, { log_lines = total, log_tail_bytes = tailBytes })
  call('ZADD', key('unstored-logs'), 'NX', now + policy.sweep_ms, job.job_id)
  announce(job.job_id)
end
return reply('done', {
  accepted = total - attempt.log_base,
  stored = math.max(0, (job.log_stored or 0) - attempt.log_base),
  tail_bytes = tailBytes,
})
