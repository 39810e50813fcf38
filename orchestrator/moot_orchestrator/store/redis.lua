-- Every change to the cluster's state that must be atomic. ARGV[1] names the operation.
-- redis_link.py puts ledger.lua before this, and a line that says whether a full Redis refuses it.
--
-- All keys start with "moot:". Records are JSON that Lua stores as given and never rewrites.
--
--   format                 string  the format version
--   runs, ids              zsets   run ids by when they were stored (their position), and by name
--   labels                 hash    run id -> the two lines by which it is found; see listing.py
--   run:ID                 hash    record, revision, state, generation, flow, user, owner, what it spent
--   run:ID:documents       hash    input, result, question/STEP, turns/STEP; compressed
--   run:ID:steps           hash    step id -> record
--   run:ID:order           list    step ids, as they were asked
--   run:ID:open            set     the steps that the run waits for
--   run:ID:events          stream  each change of the run or a step
--   run:ID:replayers       set     the workers that began its replay, while the run is due
--   run:ID:declined        set     the workers that failed at it for a reason of their own
--   table:NAME             hash    small records; "expiring" is the zset of [NAME,KEY] by age
--   table:counts           hash    totals for the metrics, never pruned; see counts.py
--   table:counted_scopes   hash    the owners and subjects that have totals of their own
--   ledger:PROJECT         hash    number -> entry, counted from 1; never pruned
--   ledger:PROJECT:tags    hash    tag -> the numbers of the entries that have it
--   snapshot:NAME          hash    a git pack in numbered chunks, and the snapshots it builds on
--   snapshots              zset    snapshot names by last use; "project:ID" has one project's, by age
--   upload:RANDOM          hash    a pack on its way in; expires
--
-- A job is a step that has not ended. It is "waiting" in a lane, "sent" to a Celery queue, or
-- "held" by a worker. Its name is RUN/STEP.
--
--   job:NAME               hash    see enqueue()
--   lane:[QUEUE,USER]      zset    waiting jobs, oldest first; "lanes" is the set of those in use
--   leases                 zset    sent and held jobs, by the time at which they go back to a lane
--   load                   hash    jobs in flight for each user, provider, queue and worker
--   served                 hash    user -> when a job of theirs was last sent, on "clock"
--   clock                  string  a counter
--   throttled              zset    providers, by the time until which they get no new turn
--   due:FLOW               zset    runs to replay, by the time from which a worker may do so
--   deadlines              zset    running runs, by their deadline
--   workers, seen          hash and zset: each worker's record, and when it is taken for dead
--   wake                   stream  its last entry changes when there may be work
--   worker:ID              channel its worker subscribes, so that Redis knows if it is connected
--   celery:QUEUE           list    Celery's messages. They carry ids only, and may be lost.

local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6

local function call(command, key, ...)
  return redis.call(command, 'moot:' .. key, ...)
end

local function read(key)
  local flat = call('HGETALL', key)
  if #flat == 0 then return nil end
  local fields = {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local function announce(run, kind, record)
  call('XADD', 'run:' .. run .. ':events', '*', 'event', '{"' .. kind .. '":' .. record .. '}')
end

local function write_step(run, step, record)
  call('HSET', 'run:' .. run .. ':steps', step, record)
  announce(run, 'step', record)
end

-- Called within the write that it counts, so that a repeated or refused write adds nothing.
local function add_totals(owner, counts)
  if not (owner and counts) then return end
  local scope = owner .. '\t' .. counts.subject
  if call('HEXISTS', 'table:counted_scopes', scope) == 0 then
    if #scope <= counts.longest and call('HLEN', 'table:counted_scopes') < counts.most then
      call('HSET', 'table:counted_scopes', scope, '')
    else
      scope = counts.overflow
    end
  end
  for name, amount in pairs(counts.amounts) do
    call('HINCRBYFLOAT', 'table:counts', scope .. '\t' .. name, amount)
  end
end

local function wake()
  call('XADD', 'wake', 'MAXLEN', 1, '*', 'work', 1)
end

local function load(name)
  return tonumber(call('HGET', 'load', name) or 0)
end

local function count(job, by)
  local place = job.state == 'sent' and 'queue:' .. job.queue or 'worker:' .. job.worker
  for _, name in ipairs({ 'user:' .. job.user, 'provider:' .. job.provider, place }) do
    if call('HINCRBY', 'load', name, by) <= 0 then call('HDEL', 'load', name) end
  end
end

local function leave(job)
  if job.state == 'waiting' then
    call('ZREM', 'lane:' .. job.lane, job.name)
    if call('EXISTS', 'lane:' .. job.lane) == 0 then call('SREM', 'lanes', job.lane) end
  elseif job.state then
    call('ZREM', 'leases', job.name)
    count(job, -1)
  end
end

-- `changes` are applied between the two states, so that each count is taken back as it was made.
local function move(job, state, lease, changes)
  leave(job)
  job.state = state
  for field, value in pairs(changes or {}) do job[field] = value end
  local flat = {}
  for field, value in pairs(job) do
    flat[#flat + 1] = field
    flat[#flat + 1] = value
  end
  call('HSET', 'job:' .. job.name, unpack(flat))
  if state == 'waiting' then
    call('ZADD', 'lane:' .. job.lane, job.position, job.name)
    call('SADD', 'lanes', job.lane)
  else
    call('ZADD', 'leases', now + lease, job.name)
    count(job, 1)
  end
end

local function drop(job)
  leave(job)
  call('DEL', 'job:' .. job.name)
end

local function wanted(job)
  return call('SISMEMBER', 'run:' .. job.run .. ':open', job.step) == 1
end

local function enqueue(run, step, queue, record)
  call('SADD', 'run:' .. run.id .. ':open', step)
  move({
    name = run.id .. '/' .. step, run = run.id, step = step, user = run.user, queue = queue,
    lane = cjson.encode({ queue, run.user }), position = call('INCR', 'clock'),
    queued = record, -- The step's record, to be put back when a worker is lost.
    token = '', -- Of the latest claim. Only its bearer may record the step.
    losses = 0, -- How often its lease ran out while a worker held it,
    survived = 0, -- and how often that worker was heard from again.
  }, 'waiting')
end

local function open_jobs(run)
  local jobs = {}
  for _, step in ipairs(call('SMEMBERS', 'run:' .. run .. ':open')) do
    jobs[#jobs + 1] = read('job:' .. run .. '/' .. step)
  end
  return jobs
end

-- A held job stays, so that its worker can still record what the turn cost.
local function abandon(run)
  for _, job in ipairs(open_jobs(run)) do
    if job.state ~= 'held' then drop(job) end
  end
  call('DEL', 'run:' .. run .. ':open')
end

-- A run is due exactly while it is running and waits for no step.
local function mark_due(id)
  local state, flow = unpack(call('HMGET', 'run:' .. id, 'state', 'flow'))
  if state == 'running' and call('EXISTS', 'run:' .. id .. ':open') == 0 then
    call('ZADD', 'due:' .. flow, 'NX', now, id)
    wake()
  elseif call('ZREM', 'due:' .. flow, id) == 1 then
    call('DEL', 'run:' .. id .. ':replayers')
  end
end

local function write_run(run, record)
  call('HSET', 'run:' .. run.id, 'record', record, 'revision', run.revision, 'state', run.state,
    'generation', run.generation, 'flow', run.flow, 'user', run.user, 'owner', run.owner)
  call('HSET', 'labels', run.id, run.label)
  if run.state == 'running' and run.deadline ~= cjson.null then
    call('ZADD', 'deadlines', run.deadline, run.id)
  else
    call('ZREM', 'deadlines', run.id)
  end
  announce(run.id, 'run', record)
  mark_due(run.id)
end

local function takes(worker, queue)
  local flow, agent = queue:match('^(.-)/(.*)$')
  local has_flow, has_agent = false, agent == '*'
  for _, name in ipairs(worker.flows) do has_flow = has_flow or name == flow end
  for _, offer in ipairs(worker.offers) do
    has_agent = has_agent or offer.queue == agent and offer.problem == ''
  end
  return has_flow and has_agent and not worker.draining and worker.problem == ''
end

-- A worker that declined a run keeps off it only while another could do the work, so none hangs.
local function left_to_others(run, queue, worker)
  local declined = 'run:' .. run .. ':declined'
  if call('SISMEMBER', declined, worker) == 0 then return false end
  for _, other in ipairs(call('ZRANGEBYSCORE', 'seen', now, '+inf')) do
    if call('SISMEMBER', declined, other) == 0
      and takes(cjson.decode(call('HGET', 'workers', other)), queue) then
      return true
    end
  end
  return false
end

local function sortable(version)
  return (version:gsub('%d+', function(digits) return ('0'):rep(20 - #digits) .. digits end))
end

-- During an upgrade only the newest version replays, or two could ask a run's steps by turns.
local function left_to_newer(run, flow, worker)
  local own = call('HGET', 'workers', worker)
  if not own then return false end
  local version = sortable(cjson.decode(own).version)
  for _, id in ipairs(call('ZRANGEBYSCORE', 'seen', now, '+inf')) do
    local other = cjson.decode(call('HGET', 'workers', id))
    if sortable(other.version) > version and takes(other, flow .. '/*')
      and call('SISMEMBER', 'run:' .. run .. ':declined', id) == 0 then
      return true
    end
  end
  return false
end

local operations = {}

function operations.create(run, record, input)
  if call('EXISTS', 'run:' .. run.id) == 1 then return end
  local last = call('ZRANGE', 'runs', -1, -1, 'WITHSCORES')[2] or 0
  call('ZADD', 'runs', string.format('%.6f', math.max(now, last + run.position_step)), run.id)
  call('ZADD', 'ids', 0, run.id)
  call('HSET', 'run:' .. run.id .. ':documents', 'input', input)
  write_run(run, record)
end

-- After the result come four values for each new step: id, queue, record and question.
function operations.update(run, record, result)
  local key = 'run:' .. run.id
  local revision, generation = unpack(call('HMGET', key, 'revision', 'generation'))
  if tonumber(revision) ~= run.revision - 1 then return 0 end
  if run.state ~= 'running' or tonumber(generation) ~= run.generation then abandon(run.id) end
  for i = 5, #ARGV, 4 do
    local step = ARGV[i]
    call('RPUSH', key .. ':order', step)
    call('HSET', key .. ':documents', 'question/' .. step, ARGV[i + 3])
    write_step(run.id, step, ARGV[i + 2])
    if run.state == 'running' then enqueue(run, step, ARGV[i + 1], ARGV[i + 2]) end
  end
  if #ARGV > 4 then wake() end
  if result ~= '' then call('HSET', key .. ':documents', 'result', result) end
  write_run(run, record)
  add_totals(run.owner, run.counts)
  return 1
end

local function holds_all(text, parts, from)
  for _, part in ipairs(parts) do
    if not text:find(part, from, true) then return false end
  end
  return true
end

-- The records of the next runs that match, and the position to go on from, if any run is left.
function operations.list(query)
  local filtered = #query.tags + #query.words > 0
  local ids = call('ZREVRANGEBYSCORE', 'runs', query.newest, '-inf', 'LIMIT', 0,
    filtered and query.scan or query.most)
  if #ids == 0 then return { {}, false } end
  local records, last = {}, nil
  for i, label in ipairs(call('HMGET', 'labels', unpack(ids))) do
    last, label = ids[i], label or '\n'
    local text = label:find('\n', 1, true)
    if holds_all(label, query.words, text) and holds_all(label, query.tags, 1) then
      records[#records + 1] = call('HGET', 'run:' .. last, 'record') or nil
      if #records == query.most then break end
    end
  end
  return { records, call('ZSCORE', 'runs', last) }
end

function operations.delete(id)
  local key = 'run:' .. id
  local flow = call('HGET', key, 'flow')
  if not flow then return end
  abandon(id)
  call('HDEL', 'labels', id)
  for _, index in ipairs({ 'runs', 'ids', 'deadlines', 'due:' .. flow }) do
    call('ZREM', index, id)
  end
  call('UNLINK', key)
  for _, part in ipairs({ 'documents', 'steps', 'order', 'events', 'replayers', 'declined' }) do
    call('UNLINK', key .. ':' .. part)
  end
end

function operations.record(step, record, turns)
  local key = 'run:' .. step.run
  local job = read('job:' .. step.run .. '/' .. step.id)
  if job and step.token == '' and job.state == 'held' then return 0 end
  if job and step.token ~= '' and step.token ~= job.token then
    if step.ended then call('HINCRBY', 'job:' .. job.name, 'survived', 1) end
    return 0
  end
  if call('HEXISTS', key .. ':steps', step.id) == 0 then return 0 end
  if call('HEXISTS', key .. ':documents', 'turns/' .. step.id) == 1 then return 0 end
  -- While its lease has run out, a step shows as queued, and only its job knows what was counted.
  local last = job and job.running ~= '' and job.running or call('HGET', key .. ':steps', step.id)
  local counted = cjson.decode(last).usage or {}
  write_step(step.run, step.id, record)
  if step.ended then
    call('HSET', key .. ':documents', 'turns/' .. step.id, turns)
    add_totals(call('HGET', key, 'owner'), step.counts)
    if job then drop(job) end
    if call('SREM', key .. ':open', step.id) == 1 then mark_due(step.run) end
  elseif job then
    call('HSET', 'job:' .. job.name, 'running', record)
  end
  local function more(name) return math.max(step[name] - (counted[name] or 0), 0) end
  -- Last: Redis refuses an absurd figure from a provider, and undoes nothing of a failed script.
  call('HINCRBY', key, 'input_tokens', more('input_tokens'))
  call('HINCRBY', key, 'output_tokens', more('output_tokens'))
  if more('priced_usd') > 0 then call('HINCRBYFLOAT', key, 'priced_usd', more('priced_usd')) end
  return 1
end

-- Send as many jobs as the worker has free slots for, and return each one's queue, run and step.
function operations.admit(worker)
  local free = worker.slots - load('worker:' .. worker.id)
  for queue in pairs(worker.providers) do free = free - load('queue:' .. queue) end
  local lanes, sent = free > 0 and call('SMEMBERS', 'lanes') or {}, {}

  local function has_room(provider)
    return provider and load('provider:' .. provider) < (worker.limits[provider] or math.huge)
      and tonumber(call('ZSCORE', 'throttled', provider) or 0) <= now
  end

  local function ahead(a, b)
    for i = 1, #a do
      if a[i] ~= b[i] then return a[i] < b[i] end
    end
  end

  for _ = 1, free do
    local best, best_rank
    for _, lane in ipairs(lanes) do
      local queue, user = unpack(cjson.decode(lane))
      local first = has_room(worker.providers[queue])
        and call('ZRANGE', 'lane:' .. lane, 0, 0, 'WITHSCORES') or {}
      if #first > 0 and not left_to_others(first[1]:match('^[^/]*'), queue, worker.id) then
        local served = tonumber(call('HGET', 'served', user) or 0)
        local rank = { load('user:' .. user), served, tonumber(first[2]) }
        if not best or ahead(rank, best_rank) then best, best_rank = first[1], rank end
      end
    end
    if not best then break end
    local job = read('job:' .. best)
    move(job, 'sent', worker.lease, { provider = worker.providers[job.queue] })
    call('HSET', 'served', job.user, call('INCR', 'clock'))
    sent[#sent + 1] = { job.queue, job.run, job.step }
  end
  return sent
end

-- Repeating a claim with the same token is safe: its first answer may have been lost.
function operations.claim(claim)
  local job = read('job:' .. claim.name)
  if not job or job.state ~= 'sent' and job.token ~= claim.token or not wanted(job) then return end
  -- Celery gives a message to any worker that listens, also to one that must not take it.
  if job.token ~= claim.token and (claim.aside or left_to_others(job.run, job.queue, claim.id)) then
    move(job, 'waiting')
    wake()
    return
  end
  move(job, 'held', claim.lease, { token = claim.token, worker = claim.id, running = '' })
  local run = call('HGET', 'run:' .. job.run, 'record')
  return { run, job.queued, job.queue, job.losses, job.survived }
end

-- Give a claimed job back, to its own queue or to another. It keeps its place, and is no loss.
function operations.release(claim, record)
  local job = read('job:' .. claim.name)
  if not job or job.token ~= claim.token then return end
  if not wanted(job) then return drop(job) end
  write_step(job.run, job.step, record)
  local lane = cjson.encode({ claim.queue, job.user })
  move(job, 'waiting', nil, {
    token = '', queue = claim.queue, lane = lane, queued = record, running = '',
  })
  wake()
end

-- Returns whether another worker is there to try.
function operations.decline(work)
  if call('EXISTS', 'run:' .. work.run) == 0 then return false end
  call('SADD', 'run:' .. work.run .. ':declined', work.id)
  return left_to_others(work.run, work.queue, work.id)
end

-- Renew a worker and its leases. Returns the tokens of the turns that must stop.
function operations.beat(worker, record)
  call('HSET', 'workers', worker.id, record)
  call('ZADD', 'seen', now + worker.lease, worker.id)
  local stop = {}
  for token, name in pairs(worker.held) do
    local job = read('job:' .. name)
    local owned = job and job.token == token
    if owned and job.state == 'held' then
      call('ZADD', 'leases', now + worker.lease, name)
    elseif owned then
      -- Its lease ran out, but nobody has begun the step again: the turn goes on.
      move(job, 'held', worker.lease, { losses = job.losses - 1 })
      if job.running ~= '' then write_step(job.run, job.step, job.running) end
    end
    if not owned or not wanted(job) then stop[#stop + 1] = token end
  end
  return stop
end

-- A dead process's connection closes. A silent worker that is still connected may only be frozen
-- or cut off, and has paid for its turns, so they are begun again only after three leases.
-- If the reaper lost its own connection in that time, as in a fail-over, a closed one says nothing.
local function may_return(job, ended, beat, reaper)
  return job.state == 'held' and wanted(job) and beat < ended + 2 * reaper.lease
    and (reaper.disconnected > ended - reaper.lease
      or redis.call('PUBSUB', 'NUMSUB', 'moot:worker:' .. job.worker)[2] > 0)
end

-- Put back the jobs whose lease has run out. Returns the run and step of each that was held.
-- It goes by the time of this worker's last beat: if Redis has stalled since, nobody could renew.
function operations.reap(worker)
  local lost, beat = {}, (call('ZSCORE', 'seen', worker.id) or 0) - worker.lease
  for _, name in ipairs(call('ZRANGEBYSCORE', 'leases', '-inf', beat)) do
    local job = read('job:' .. name)
    if not may_return(job, call('ZSCORE', 'leases', name), beat, worker) then
      if job.state == 'held' then
        job.losses = job.losses + 1
        lost[#lost + 1] = { job.run, job.step }
      end
      if wanted(job) then
        if job.state == 'held' then write_step(job.run, job.step, job.queued) end
        move(job, 'waiting')
        wake()
      else
        drop(job)
      end
    end
  end
  for _, id in ipairs(call('ZRANGEBYSCORE', 'seen', '-inf', beat)) do operations.retire(id) end
  call('ZREMRANGEBYSCORE', 'throttled', '-inf', now)
  return lost
end

-- Celery's messages may be lost, so have them sent again now. One that arrives twice does no harm.
function operations.resend()
  for _, name in ipairs(call('ZRANGE', 'leases', 0, -1)) do
    if call('HGET', 'job:' .. name, 'state') == 'sent' then
      move(read('job:' .. name), 'waiting')
      wake()
    end
  end
end

function operations.retire(worker)
  call('HDEL', 'workers', worker)
  call('ZREM', 'seen', worker)
end

function operations.throttle(wait)
  call('ZADD', 'throttled', 'GT', now + wait.seconds, wait.provider)
end

-- A due run, which other workers then leave alone for a lease. Two replays would do no harm.
-- Returns its id, and how many workers began this replay and are gone.
function operations.take_due(worker)
  for _, flow in ipairs(worker.flows) do
    for _, id in ipairs(call('ZRANGEBYSCORE', 'due:' .. flow, '-inf', now, 'LIMIT', 0, 20)) do
      if not left_to_others(id, flow .. '/*', worker.id)
        and not left_to_newer(id, flow, worker.id) then
        call('ZADD', 'due:' .. flow, now + worker.lease, id)
        local replayers, deaths = 'run:' .. id .. ':replayers', 0
        for _, other in ipairs(call('SMEMBERS', replayers)) do
          if tonumber(call('ZSCORE', 'seen', other) or 0) < now then deaths = deaths + 1 end
        end
        call('SADD', replayers, worker.id)
        return { id, deaths }
      end
    end
  end
end

function operations.release_due(run)
  call('ZADD', 'due:' .. run.flow, 'XX', now, run.id)
  call('SREM', 'run:' .. run.id .. ':replayers', run.worker)
  wake()
end

-- The run and record of each step that no worker holds, in runs whose deadline has passed.
function operations.overdue()
  local found = {}
  for _, run in ipairs(call('ZRANGEBYSCORE', 'deadlines', '-inf', now)) do
    for _, job in ipairs(open_jobs(run)) do
      if job.state ~= 'held' then found[#found + 1] = { run, job.queued } end
    end
  end
  return found
end

-- The queues of the steps that a run waits for.
function operations.queues(run)
  local seen, queues = {}, {}
  for _, step in ipairs(call('SMEMBERS', 'run:' .. run .. ':open')) do
    local queue = call('HGET', 'job:' .. run .. '/' .. step, 'queue')
    if not seen[queue] then seen[queue], queues[#queues + 1] = true, queue end
  end
  return queues
end

function operations.status()
  local workers, lanes, throttled = {}, {}, {}
  for _, id in ipairs(call('ZRANGEBYSCORE', 'seen', now, '+inf')) do
    workers[#workers + 1] = { call('HGET', 'workers', id), tostring(call('ZSCORE', 'seen', id) - now) }
  end
  for _, lane in ipairs(call('SMEMBERS', 'lanes')) do
    lanes[#lanes + 1] = { cjson.decode(lane)[1], call('ZCARD', 'lane:' .. lane) }
  end
  for _, provider in ipairs(call('ZRANGEBYSCORE', 'throttled', now, '+inf')) do
    throttled[#throttled + 1] = { provider, tostring(call('ZSCORE', 'throttled', provider) - now) }
  end
  return { workers, lanes, throttled }
end

-- These do nothing. Each answer brings the time, and a full Redis refuses the second.
function operations.clock() end
function operations.room() end

function operations.append()
  append_entries(3)
end

function operations.put(entry, value)
  call('HSET', 'table:' .. entry.table, entry.key, value)
  if entry.expires then
    call('ZADD', 'expiring', now, entry.expiring)
  else
    call('ZREM', 'expiring', entry.expiring)
  end
end

function operations.remove(entry)
  call('HDEL', 'table:' .. entry.table, entry.key)
end

function operations.count(counts, owner)
  add_totals(owner, counts)
end

function operations.look(entry)
  return { call('HGET', 'table:' .. entry.table, entry.key), string.format('%.6f', now) }
end

function operations.swap(entry, old, new)
  if (call('HGET', 'table:' .. entry.table, entry.key) or '') ~= old then return 0 end
  call('HSET', 'table:' .. entry.table, entry.key, new)
  call('ZADD', 'expiring', now, entry.expiring)
  return 1
end

function operations.expire(before)
  local old = call('ZRANGEBYSCORE', 'expiring', '-inf', before, 'LIMIT', 0, 1000)
  for _, entry in ipairs(old) do
    local name, key = unpack(cjson.decode(entry))
    call('HDEL', 'table:' .. name, key)
    call('ZREM', 'expiring', entry)
  end
  return #old
end

-- Note that a snapshot, and all that it builds on, was in use at that time. Returns their names.
function operations.use_snapshot(snapshot)
  local chain = call('HGET', 'snapshot:' .. snapshot.name, 'chain')
  if not chain then return {} end
  local names = cjson.decode(chain)
  for _, name in ipairs(names) do call('ZADD', 'snapshots', 'GT', snapshot.time or now, name) end
  return names
end

function operations.add_chunk(part, bytes)
  call('HSET', 'upload:' .. part.upload, part.number, bytes)
  call('EXPIRE', 'upload:' .. part.upload, 3600)
end

-- Of two who send one snapshot, the first is kept: others may already build on it.
function operations.add_snapshot(snapshot, chain)
  local key, upload = 'snapshot:' .. snapshot.name, 'upload:' .. snapshot.upload
  if call('EXISTS', key) == 0 and call('HLEN', upload) == snapshot.chunks then
    call('RENAME', upload, 'moot:' .. key)
    call('PERSIST', key)
    call('HSET', key, 'chain', chain, 'chunks', snapshot.chunks, 'project', snapshot.project)
    call('ZADD', 'project:' .. snapshot.project, now, snapshot.name)
  end
  call('UNLINK', upload)
  return operations.use_snapshot(snapshot)
end

function operations.expire_snapshots(before)
  for _, name in ipairs(call('ZRANGEBYSCORE', 'snapshots', '-inf', before)) do
    call('ZREM', 'project:' .. call('HGET', 'snapshot:' .. name, 'project'), name)
    call('ZREM', 'snapshots', name)
    call('UNLINK', 'snapshot:' .. name)
  end
end

local answer = operations[ARGV[1]](cjson.decode(ARGV[2]), ARGV[3], ARGV[4])
return { string.format('%.6f', now), answer or false }
