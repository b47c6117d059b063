-- The record's state machine. Every change is one step of this script.
--
-- KEYS: the destination's progress; the time at which a person last made its retries due; the
-- tokens of claims that were handed back; a key that never exists; then a record for each step.
-- ARGV, for each step: its name; the request, as JSON; for a lease, the record as it was claimed;
-- the field of the record's mark; the mark to write, if the step may end in one.
-- Returns, for each step: a word, the milliseconds worth waiting, and the record.
--
-- A caller that hears nothing repeats its request with the same token, so each step
-- first checks whether it has already happened.

-- A version 1 worker leaves these records alone. It would take a restored one for a verdict.
local VERSION, HISTORY, EARLIER_RUNS, EXCERPT, DAY = 2, 10, 5, 256, 86400000
local FINAL = { COMPLETED = true, DEAD = true, DISCARDED = true, SKIPPED = true }
local DUE, VOID, SHARED_KEYS = KEYS[2], KEYS[3], 4

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local has_void = redis.call('EXISTS', VOID) == 1

-- Of the step in hand. `copy` is set if it is about a message in Events.
local key, ask, copy, claimed, field, new_mark, stored, record, has_mark

-- Without a lifetime: Redis cannot know that a copy is still waiting, so the janitor sweeps.
local function save()
  record.v = VERSION
  stored = cjson.encode(record)
  redis.call('SET', key, stored)
  if has_mark then
    drop_mark(field)
  end
end

local function save_as_mark(at)
  stored = cjson.encode(read_mark(put_mark(field, at, new_mark)))
  redis.call('DEL', key)
end

local function enter(state)
  record.state, record.token, record.at = state, ask.token, now
  record.lease_until, record.deadline, record.due, record.reason = nil, nil, nil, nil
  record.expires, record.restored, record.ahead, record.skipped = nil, nil, nil, nil
  if FINAL[state] then
    record.first_try, record.failures = nil, nil
  end
end

-- The start of an answer, cut between two characters.
local function excerpt(output)
  if output and #output > EXCERPT then
    return (output:sub(1, EXCERPT + 1):gsub('[^\128-\191][\128-\191]*$', ''))
  end
  return output
end

local function note_failure(error)
  record.failures = (record.failures or 0) + 1
  record.history = record.history or {}
  table.insert(record.history, {
    attempt = record.attempts, at = now, error = error,
    took = ask.took_ms, status = ask.status, output = excerpt(ask.output),
  })
  if #record.history > HISTORY then
    table.remove(record.history, 1)
  end
end

local function count_as_running()
  if ask.counted then
    redis.call('ZADD', RUNNING, math.max(record.lease_until, record.deadline), ask.token)
    redis.call('PEXPIRE', RUNNING, DAY)
  end
end

local function lock()
  if ask.peek then
    return 'runnable'
  elseif ask.limits and record.token ~= ask.token then
    local wait, limit = take_start(ask.limits, time[1] * 1000000 + time[2])
    if wait then
      return limit, wait
    end
  end
  enter('PROCESSING')
  record.lease_until, record.deadline = now + ask.lease_ms, now + ask.timeout_ms
  record.first_try = record.first_try or now
  count_as_running()
  save()
  return 'claimed'
end

-- The runs before the one that a replay begins.
local function runs_of(old)
  local runs = old.earlier or {}
  table.insert(runs, {
    state = old.state, at = old.at, attempts = old.attempts, generation = old.generation,
    took = old.took, status = old.status, output = old.state == 'COMPLETED' and excerpt(old.output) or nil,
  })
  if #runs > EARLIER_RUNS then
    table.remove(runs, 1)
  end
  return runs
end

local function blank()
  return { attempts = 0, seq = ask.seq, digest = ask.digest }
end

-- A copy is judged by when it was received, however long it has waited.
local function forget_if_expired()
  if record and record.expires and copy.received > record.expires then
    record = nil
  end
end

local function is_another_copy()
  if ask.digest and record.digest and not record.restored then
    return ask.digest ~= record.digest
  end
  return ask.seq ~= record.seq or record.restored and copy.seq ~= record.seq
end

-- A restore puts back no notes beyond what the consumer has delivered, so being whole is not enough.
local function has_forgotten()
  return not is_whole or copy and copy.needs_noted > noted
end

local steps = {}

function steps.claim()
  if has_void and redis.call('ZSCORE', VOID, ask.token) then
    return 'void'
  elseif record and record.token == ask.token then
    if record.state == 'PROCESSING' then
      return lock()
    end
    return 'found'
  elseif has_forgotten() then
    return 'forgotten'
  elseif copy and (not record or record.expires) and was_acked(copy.source, copy.seq, copy.received) then
    return 'acked'
  end

  if copy then
    forget_if_expired()
    if record and not ask.in_place and is_another_copy() then
      return 'copy'
    end
  end
  -- A restored record is an inference, and must never stop the message that holds the work.
  if record and (record.state == 'PENDING' or record.restored) then
    ask.seq, record = copy and not ask.in_place and record.seq or ask.seq, nil
  end

  if not record or (FINAL[record.state] and record.token == ask.reopens) then
    local old = record or {}
    record = blank()
    record.history, record.generation = old.history, ask.generation or old.generation
    record.earlier = old.state and runs_of(old)
  elseif FINAL[record.state] then
    return 'found'
  elseif record.state == 'FAILED' then
    if now < record.due and record.at > tonumber(redis.call('GET', DUE) or 0) then
      return 'found', record.due - now
    end
  else
    -- An owner that cannot reach Redis still runs its handler up to the timeout.
    local busy = math.max(record.lease_until, record.deadline) - now
    if busy > 0 then
      return 'found', busy
    end
    -- It was claimed ahead of a slot, and nothing shows that it got one, so that try is not counted.
    if record.ahead then
      if not ask.take_over then
        return 'abandoned'
      end
      record.first_try = nil
      return lock()
    end
    local give_up = (ask.hold and 'unknown') or (record.attempts >= ask.max_attempts and 'exhausted')
    if not give_up and not ask.take_over then
      return 'abandoned'
    end
    note_failure('its worker vanished, so the outcome is unknown')
    record.status, record.output, record.took = nil, nil, nil
    if give_up then
      enter('DEAD')
      record.reason = give_up
      save()
      return 'buried'
    end
  end
  record.attempts = record.attempts + 1
  return lock()
end

-- Undoes a claim that was never acted on, whether Redis has run it or has yet to.
function steps.hand_back()
  redis.call('ZREMRANGEBYSCORE', VOID, 0, now - DAY)
  redis.call('ZADD', VOID, now, ask.token)
  redis.call('PEXPIRE', VOID, DAY)
  redis.call('ZREM', RUNNING, ask.token)
  has_void = true
  if record and record.token == ask.token and record.state == 'PROCESSING' then
    enter('FAILED')
    record.attempts, record.due = record.attempts - 1, now
    save()
  end
  return 'void'
end

-- Undoes a claim that was made ahead and got no slot. The record still says which copy came first.
function steps.release()
  if record and record.token == ask.token and record.ahead then
    enter('PENDING')
    record.attempts, record.first_try, record.expires = 0, nil, now + ask.keep_ms
    save()
  end
  return 'void'
end

-- If Redis lost the record, the owner puts it back, which spares the event a second run.
local function is_ours()
  if not record or record.restored or record.state == 'PENDING' then
    record = cjson.decode(claimed)
  end
  return record.token == ask.token
end

function steps.renew()
  if not is_ours() then
    return 'lost'
  end
  if record.state == 'PROCESSING' then
    record.lease_until, record.ahead = now + ask.lease_ms, nil
    count_as_running()
    save()
  end
  return 'owned'
end

function steps.settle()
  if ask.counted then
    redis.call('ZREM', RUNNING, ask.token)
  end
  if not is_ours() then
    return 'lost'
  elseif ask.slow_ms and record.state == 'PROCESSING' then
    slow_down(time[1] * 1000000 + time[2], record.at, ask.slow_ms)
  end
  if record.state == 'PROCESSING' and new_mark ~= '' then
    save_as_mark(now)
  elseif record.state == 'PROCESSING' then
    if ask.error then
      note_failure(ask.error)
    end
    if ask.refund then
      record.attempts = record.attempts - 1
    end
    enter(ask.state)
    record.status, record.output, record.reason = ask.status, ask.output, ask.reason
    record.skipped = ask.skipped
    record.took = ask.took_ms
    record.due = ask.delay_ms and now + ask.delay_ms
    record.expires = ask.keep_ms and now + ask.keep_ms
    save()
  end
  return 'owned'
end

function steps.make_due()
  if record and record.state == 'FAILED' and record.due > now then
    record.due = now
    save()
  end
  return 'void'
end

function steps.discard()
  record = record or blank()
  if record.state == 'PROCESSING' and now < math.max(record.lease_until, record.deadline) then
    return 'running'
  end
  if record.restored or record.state ~= 'COMPLETED' and record.state ~= 'DISCARDED' then
    enter('DISCARDED')
  end
  if ask.erase then
    -- A new token, so that a replay which a worker already holds has no verdict to reopen.
    record.token, record.output, record.history, record.erased = ask.token, nil, nil, true
    record.earlier = nil
  end
  record.expires = now + ask.keep_ms
  save()
  return 'found'
end

-- Whether Redis has lost its data since the earlier copies were noted.
local function is_outdated()
  if ask.only_if == 'whole' then
    return has_forgotten()
  elseif ask.only_if and ask.only_if.whole_since then
    return tonumber(is_whole or 0) ~= ask.only_if.whole_since
  end
  return ask.only_if and (redis.call('HGET', PROGRESS, 'restorer') or ''):match('%S*') ~= ask.only_if.restorer
end

-- Writes what the streams say, where Redis says nothing: which copy came first, or how it ended.
function steps.note()
  if is_outdated() then
    return 'forgotten'
  elseif copy then
    forget_if_expired()
  end
  if not record and new_mark ~= '' then
    save_as_mark(copy.received)
  elseif not record then
    record = blank()
    enter(ask.state)
    record.restored = ask.state ~= 'PENDING' or nil
    record.reason, record.generation = ask.reason, ask.generation
    record.attempts = ask.attempts or 0
    record.history = ask.error and { { attempt = record.attempts, at = now, error = ask.error } }
    record.expires = copy and copy.received + ask.keep_ms
    save()
  end
  return 'found'
end

-- Finds the dedup window that a copy falls in, or opens one. Answers with `windows.rs`'s format.
function steps.window()
  if is_outdated() then
    return 'forgotten'
  end
  local windows, at, length = key .. ':windows', copy.received, ask.window_ms
  local function open(opened, seq, is_plain)
    local window = string.format('%d %d %d %d', opened, seq, opened + ask.keep_ms, is_plain and 1 or 0)
    redis.call('ZADD', windows, opened, window)
    return window
  end
  local function find()
    local from, to = string.format('(%d', at - length), string.format('(%d', at + length)
    -- A later window too, as ingests can store two copies in the other order than they got them.
    return redis.call('ZRANGE', windows, at, from, 'BYSCORE', 'REV', 'LIMIT', 0, 1)[1]
      or redis.call('ZRANGE', windows, at, to, 'BYSCORE', 'LIMIT', 0, 1)[1]
  end
  -- A version 1 worker opened no window, and its record has only the time of its first try.
  if record and record.state ~= 'PENDING' and redis.call('EXISTS', windows) == 0 then
    local first = record.history and record.history[1]
    local opened = math.min(record.first_try or record.at, first and first.at or record.at)
    open(record.seq == copy.seq and at or opened, record.seq, true)
  end
  stored = find()
  if not stored and is_whole and was_acked(copy.source, copy.seq, copy.received) then
    return 'acked'
  end
  stored = stored or open(at, copy.seq, ask.plain)
  return 'window'
end

-- A record that is damaged or from a newer release is left alone, and spoils no other step.
local function load()
  stored = redis.call('GET', key)
  local mark = not stored and get_mark(field)
  record, has_mark = stored and cjson.decode(stored) or mark and read_mark(mark), mark
  stored = stored or mark and cjson.encode(record)
  return not record or (record.v == 1 or record.v == VERSION) and tonumber(record.attempts) and (
    FINAL[record.state]
    or record.state == 'PENDING'
    or record.state == 'FAILED' and record.due + record.at
    or record.state == 'PROCESSING' and record.lease_until + record.deadline)
end

local answers = {}
for i = 1, #KEYS - SHARED_KEYS do
  local step, request
  step, request, claimed, field, new_mark = unpack(ARGV, 5 * i - 4, 5 * i)
  key, ask, stored = KEYS[i + SHARED_KEYS], cjson.decode(request), nil
  copy = ask.copy
  local word, wait = 'unreadable', 0
  local loaded, readable = pcall(load)
  if loaded and readable then
    word, wait = steps[step]()
  end
  answers[i] = { word, wait or 0, stored or '' }
end
count_marks()
return answers
