-- The record's state machine. Every change is one step of this script.
--
-- KEYS: the time at which a person last made the destination's retries due; then a record for each step.
-- ARGV, for each step: the request, as JSON; for a lease, the record as it was claimed.
-- Returns, for each step: a word, the milliseconds worth waiting, and the record.
--
-- A caller that hears nothing repeats its request with the same token, so each step
-- first checks whether it has already happened.

local VERSION, HISTORY = 1, 10
local FINAL = { COMPLETED = true, DEAD = true, DISCARDED = true }

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Of the step in hand.
local key, ask, claimed, stored, record

local function save(keep_ms)
  stored = cjson.encode(record)
  if keep_ms then
    redis.call('SET', key, stored, 'PX', keep_ms)
  else
    redis.call('SET', key, stored)
  end
end

local function enter(state)
  record.state, record.token, record.at = state, ask.token, now
  record.lease_until, record.deadline, record.due, record.reason = nil, nil, nil, nil
  if FINAL[state] then
    record.first_try, record.failures = nil, nil
  end
end

local function note_failure(error)
  record.failures = (record.failures or 0) + 1
  record.history = record.history or {}
  table.insert(record.history, { attempt = record.attempts, at = now, error = error })
  if #record.history > HISTORY then
    table.remove(record.history, 1)
  end
end

local function lock()
  enter('PROCESSING')
  record.lease_until, record.deadline = now + ask.lease_ms, now + ask.timeout_ms
  record.first_try = record.first_try or now
  save()
  return 'claimed'
end

local steps = {}

function steps.claim()
  if record and record.token == ask.token then
    if record.state == 'PROCESSING' then
      return lock()
    end
    return 'found'
  end

  if not record or (FINAL[record.state] and record.token == ask.reopens) then
    local old = record or {}
    record = { v = VERSION, attempts = 0, seq = ask.seq, history = old.history }
    record.generation = ask.generation or old.generation
  elseif FINAL[record.state] then
    return 'found'
  elseif record.state == 'FAILED' then
    if now < record.due and record.at > tonumber(redis.call('GET', KEYS[1]) or 0) then
      return 'found', record.due - now
    end
  else
    -- An owner that cannot reach Redis still runs its handler up to the timeout.
    local busy = math.max(record.lease_until, record.deadline) - now
    if busy > 0 then
      return 'found', busy
    end
    local give_up = (ask.hold and 'unknown') or (record.attempts >= ask.max_attempts and 'exhausted')
    if not give_up and not ask.take_over then
      return 'abandoned'
    end
    note_failure('its worker vanished, so the outcome is unknown')
    record.status, record.output = nil, nil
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

-- If Redis lost the record, the owner puts it back, which spares the event a second run.
local function is_ours()
  record = record or cjson.decode(claimed)
  return record.token == ask.token
end

function steps.renew()
  if not is_ours() then
    return 'lost'
  end
  if record.state == 'PROCESSING' then
    record.lease_until = now + ask.lease_ms
    save()
  end
  return 'owned'
end

function steps.settle()
  if not is_ours() then
    return 'lost'
  end
  if record.state == 'PROCESSING' then
    if ask.error then
      note_failure(ask.error)
    end
    if ask.refund then
      record.attempts = record.attempts - 1
    end
    enter(ask.state)
    record.status, record.output, record.reason = ask.status, ask.output, ask.reason
    record.due = ask.delay_ms and now + ask.delay_ms
    save(ask.keep_ms)
  end
  return 'owned'
end

function steps.discard()
  record = record or { v = VERSION, attempts = 0, seq = ask.seq }
  if record.state == 'PROCESSING' and now < math.max(record.lease_until, record.deadline) then
    return 'running'
  end
  if record.state ~= 'COMPLETED' and record.state ~= 'DISCARDED' then
    enter('DISCARDED')
  end
  if ask.erase then
    -- A new token, so that a replay which a worker already holds has no verdict to reopen.
    record.token, record.output, record.history = ask.token, nil, nil
  end
  save(ask.keep_ms)
  return 'found'
end

-- A record that is damaged or from a newer release is left alone, and spoils no other step.
local function load()
  stored = redis.call('GET', key)
  record = stored and cjson.decode(stored)
  return not record or record.v == VERSION and tonumber(record.attempts) and (FINAL[record.state]
    or record.state == 'FAILED' and record.due + record.at
    or record.state == 'PROCESSING' and record.lease_until + record.deadline)
end

local answers = {}
for i = 1, #KEYS - 1 do
  key, ask, claimed, stored = KEYS[i + 1], cjson.decode(ARGV[2 * i - 1]), ARGV[2 * i], nil
  local word, wait = 'unreadable', 0
  local loaded, readable = pcall(load)
  if loaded and readable then
    word, wait = steps[ask.step]()
  end
  answers[i] = { word, wait or 0, stored or '' }
end
return answers
