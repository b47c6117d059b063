-- The schedule of a destination that has `order` or `tenant`: which event may start next.
--
-- It is only an index. The streams hold the work and the records say what has run, so it can be
-- thrown away and filed again. An entry's name is its sequence in Events, padded, and its event's id.
--
-- KEYS: the head; the time at which a person last made the retries due; a key that never exists.
-- ARGV: the step's name; its request, as JSON.

local HEAD, DUE = KEYS[1], KEYS[2]
local ENTRIES = HEAD .. ':entries'
-- Every entry of an order key, as `line:name`, and for each line the one that has the turn.
local LINES, TURNS = HEAD .. ':lines', HEAD .. ':turns'
-- An entry that has its turn is in one of these: runnable as `tenant:name`, waiting, or with a worker.
local QUEUES, TIMERS, TAKEN = HEAD .. ':queues', HEAD .. ':timers', HEAD .. ':taken'
-- Tenants: those that could start something, by when; their entries; their entries with a worker.
local READY, SIZES, RUNNING = HEAD .. ':ready', HEAD .. ':sizes', HEAD .. ':running'
local LABELS = HEAD .. ':labels'
local PARTS = { ENTRIES, LINES, TURNS, QUEUES, TIMERS, TAKEN, READY, SIZES, RUNNING, LABELS }
-- The tenant of what ends without a call, and so has no limits.
local FREE = '-'
local HOUR, AT_ONCE = 3600000, 250

local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now, clock = math.floor(now_us / 1000), now_us
local ask = cjson.decode(ARGV[2])

local entries = hash(ENTRIES, cjson.decode, cjson.encode)
local turns, running = hash(TURNS, tostring, tostring), hash(RUNNING, tonumber, tostring)
local load, save = entries.get, entries.set
-- What `settle` has yet to see to.
local changed_lines, changed_tenants, growth, labels = {}, {}, {}, {}

local function first_in(set, group, count)
  local members = call('ZRANGE', set, '[' .. group .. ':', '(' .. group .. ';', 'BYLEX', 'LIMIT', '0', count or '1')
  for i, member in ipairs(members) do
    members[i] = member:sub(#group + 2)
  end
  return members
end

local function names_of(list)
  local names = {}
  for i, each in ipairs(list) do
    names[i] = each.name
  end
  return names
end

-- Holds the time of a tenant's next start, under its present `rate_limit`.
local function next_key(tenant)
  return string.format('%s:next:%d:%s', HEAD, ask.interval_us, tenant)
end

local function keep_alive()
  -- For when `order` is switched off. The head goes first, so that no part is missed.
  redis.call('PEXPIRE', HEAD, HOUR)
  for _, part in ipairs(PARTS) do
    redis.call('PEXPIRE', part, 2 * HOUR)
  end
end

-- How many more of a tenant's entries may be with a worker.
local function room_of(tenant)
  return tenant ~= FREE and ask.max_running and ask.max_running - (running.get(tenant) or 0) or math.huge
end

local function ready_at(tenant)
  clock = clock + 1
  local next_start = tenant ~= FREE and ask.interval_us and redis.call('GET', next_key(tenant))
  return math.max(clock, tonumber(next_start or 0))
end

local function enqueue(name, entry)
  write('ZADD', QUEUES, '0', entry.tenant .. ':' .. name)
  add_once(changed_tenants, entry.tenant)
end

-- Gives each line's turn to its lowest entry, unless the one that has it may be running.
local function pass_turns()
  local heirs = {}
  turns.fetch(changed_lines)
  for _, line in ipairs(changed_lines) do
    local holder, first = turns.get(line), first_in(LINES, line)[1] or false
    local entry = holder and holder ~= first and load(holder)
    if holder ~= first and not (entry and entry.may_run) then
      if entry then
        write('ZREM', TIMERS, holder)
        write('ZREM', QUEUES, entry.tenant .. ':' .. holder)
        add_once(changed_tenants, entry.tenant)
      end
      turns.set(line, first)
      heirs[#heirs + 1] = first or nil
    end
  end
  entries.fetch(heirs)
  for _, name in ipairs(heirs) do
    enqueue(name, load(name))
  end
  changed_lines = {}
end

-- Draws the consequences of what has changed, once for each line and tenant.
local function settle()
  pass_turns()
  for _, tenant in ipairs(changed_tenants) do
    if room_of(tenant) > 0 and first_in(QUEUES, tenant)[1] then
      -- At the back of those that are ready, unless it is among them.
      redis.call('ZADD', READY, 'NX', ready_at(tenant), tenant)
    else
      redis.call('ZREM', READY, tenant)
    end
  end
  for tenant, more in pairs(growth) do
    if redis.call('ZINCRBY', SIZES, more, tenant) == '0' then
      redis.call('ZREM', SIZES, tenant)
      redis.call('HDEL', LABELS, tenant)
    elseif labels[tenant] then
      redis.call('HSETNX', LABELS, tenant, labels[tenant])
    end
  end
  changed_tenants, growth = {}, {}
end

local function add(name, entry, tenant_label)
  save(name, entry)
  growth[entry.tenant], labels[entry.tenant] = (growth[entry.tenant] or 0) + 1, tenant_label
  if entry.line then
    write('ZADD', LINES, '0', entry.line .. ':' .. name)
    add_once(changed_lines, entry.line)
  else
    enqueue(name, entry)
  end
end

local function remove(name, entry)
  save(name, false)
  growth[entry.tenant] = (growth[entry.tenant] or 0) - 1
  if entry.line then
    write('ZREM', LINES, entry.line .. ':' .. name)
  end
end

local function take_back(name, entry)
  entry.owner = nil
  write('ZREM', TAKEN, name)
  local left = (running.get(entry.tenant) or 0) - 1
  running.set(entry.tenant, left > 0 and left)
  add_once(changed_tenants, entry.tenant)
end

-- The highest version that has completed in an entry's line, and its event. It outlasts the schedule.
-- A version begins with a hash of the expressions, as those of others do not compare with it.
local function version_of(entry)
  local version, id = (redis.call('GET', HEAD .. ':version:' .. entry.line) or ''):match('^(%x+) (%x+)$')
  return version and version:sub(1, 8) == entry.version:sub(1, 8) and version or '', id
end

local function finish(done)
  local name, entry = done.name, load(done.name)
  if not entry or entry.owner ~= done.owner then
    return
  end
  -- A turn that led to no call costs the tenant nothing.
  if not done.was_called and ask.interval_us and redis.call('GET', next_key(entry.tenant)) == entry.paid then
    redis.call('DEL', next_key(entry.tenant))
    redis.call('ZREM', READY, entry.tenant)
  end
  take_back(name, entry)
  if done.keep_ms and entry.version and entry.version >= version_of(entry) then
    redis.call('SET', HEAD .. ':version:' .. entry.line, entry.version .. ' ' .. name:match('%x+$'), 'PX', done.keep_ms)
  end
  -- A message that was filed meanwhile has not been looked at.
  local wait = (entry.moved ~= done.moved or entry.is_woken) and 0 or done.wait_ms
  if wait then
    entry.why, entry.may_run, entry.is_woken = done.why, done.why == 'running' or nil, nil
    entry.moved = entry.moved + ((done.why == 'dead' or done.why == 'again') and 1 or 0)
    save(name, entry)
    write('ZADD', TIMERS, now + wait, name)
  else
    remove(name, entry)
  end
  if entry.line then
    add_once(changed_lines, entry.line)
  end
end

local function requeue()
  local due = redis.call('GET', DUE)
  if due and due ~= redis.call('HGET', HEAD, 'due') then
    redis.call('HSET', HEAD, 'due', due)
    call('ZUNIONSTORE', TIMERS, 1, TIMERS, 'WEIGHTS', 0)
  end
  for _, set in ipairs({ TAKEN, TIMERS }) do
    for _, name in ipairs(call('ZRANGE', set, 0, now, 'BYSCORE', 'LIMIT', 0, AT_ONCE)) do
      local entry = load(name)
      write('ZREM', set, name)
      if entry.owner then
        take_back(name, entry)
        save(name, entry)
      end
      enqueue(name, entry)
    end
  end
end

-- Starts up to `most` of a ready tenant's entries, and puts it at the back.
local function start(tenant, most, taken)
  local next_start = ask.interval_us and tenant ~= FREE and string.format('%d', now_us + ask.interval_us) or nil
  most = next_start and 1 or math.max(math.min(most, room_of(tenant)), 1)
  local names, lease_until = first_in(QUEUES, tenant, most + 1), string.format('%d', now + ask.lease_ms)
  local has_more = #names > most and table.remove(names)
  entries.fetch(names)
  for _, name in ipairs(names) do
    local entry = load(name)
    entry.owner, entry.may_run, entry.paid = ask.token, true, next_start
    save(name, entry)
    write('ZREM', QUEUES, tenant .. ':' .. name)
    write('ZADD', TAKEN, lease_until, name)
    local one = { name = name, moved = entry.moved, size = entry.size, is_free = tenant == FREE, in_line = entry.line ~= nil }
    if entry.version then
      local highest, id = version_of(entry)
      one.superseded_by = entry.version < highest and id or nil
    end
    taken[#taken + 1] = one
  end
  running.set(tenant, (running.get(tenant) or 0) + #names)
  if next_start then
    redis.call('SET', next_key(tenant), next_start, 'PX', math.ceil(ask.interval_us / 1000) + 1)
  end
  if has_more and room_of(tenant) > 0 then
    redis.call('ZADD', READY, ready_at(tenant), tenant)
  else
    redis.call('ZREM', READY, tenant)
  end
end

local steps = {}

-- Makes the caller the filer, if there is none. Nothing starts until it has caught up.
function steps.lead()
  local filer_until, fingerprint = unpack(redis.call('HMGET', HEAD, 'filer_until', 'fingerprint'))
  if filer_until and tonumber(filer_until) > now then
    return cjson.null
  elseif fingerprint ~= ask.fingerprint then
    redis.call('UNLINK', HEAD, unpack(PARTS))
  end
  redis.call('HSET', HEAD, 'filer', ask.token, 'filer_until', now + ask.lease_ms, 'fingerprint', ask.fingerprint, 'open', 0)
  keep_alive()
  local cursors = {}
  for i, stream in ipairs({ 'events', 'retries', 'dead' }) do
    local sequence, stored_at = unpack(redis.call('HMGET', HEAD, stream, stream .. '_at'))
    cursors[i] = { sequence = tonumber(sequence or 0), stored_at = stored_at or nil }
  end
  return cursors
end

-- A Redis that is full still runs this.
function steps.drop()
  local count = redis.call('HLEN', ENTRIES)
  if count <= ask.over then
    return cjson.null
  end
  redis.call('UNLINK', HEAD, unpack(PARTS))
  return count
end

function steps.resign()
  if redis.call('HGET', HEAD, 'filer') == ask.token then
    redis.call('HDEL', HEAD, 'filer', 'filer_until')
  end
  return cjson.null
end

-- Files what a stream holds past `after`. A cursor that is behind that has been rolled back.
function steps.file()
  local filer, cursor = unpack(redis.call('HMGET', HEAD, 'filer', ask.stream))
  cursor = tonumber(cursor or 0)
  if filer ~= ask.token or cursor < ask.after then
    return cjson.null
  end
  -- First, so that a Redis which is full refuses it all.
  redis.call('HSET', HEAD, ask.stream, math.max(cursor, ask.through), 'open', ask.open and 1 or 0,
    'filer_until', now + ask.lease_ms)
  if ask.stored_at then
    redis.call('HSET', HEAD, ask.stream .. '_at', ask.stored_at)
  elseif ask.through > cursor then
    redis.call('HDEL', HEAD, ask.stream .. '_at')
  end
  entries.fetch(names_of(ask.items))
  for _, item in ipairs(ask.items) do
    local known = load(item.name)
    if not known then
      add(item.name, item.entry, item.tenant_label)
    elseif item.entry.moved > 0 then
      known.moved, known.size = known.moved + 1, math.max(known.size, item.entry.size)
      save(item.name, known)
      call('ZADD', TIMERS, 'XX', 0, item.name)
    end
  end
  settle()
  send_all()
  if redis.call('PTTL', HEAD) < HOUR - 60000 or #ask.items > 0 then
    keep_alive()
  end
  return redis.call('HLEN', ENTRIES)
end

-- Hears what a worker has done and still holds, and gives it more.
function steps.take()
  local open, filer_until, front, filed, fingerprint =
    unpack(redis.call('HMGET', HEAD, 'open', 'filer_until', 'front', 'events', 'fingerprint'))
  local answer = { front = tonumber(front or 0) }
  if not open then
    return answer
  end
  entries.fetch(names_of(ask.done))
  for _, done in ipairs(ask.done) do
    finish(done)
  end
  settle()
  for _, held in ipairs(ask.renew) do
    local entry = load(held.name)
    if entry and entry.owner == held.owner then
      write('ZADD', TAKEN, now + ask.lease_ms, held.name)
    end
  end
  -- Without a filer, nobody would tell of a pause. A worker with other rules would judge otherwise.
  if open ~= '1' or tonumber(filer_until or 0) < now or fingerprint:sub(1, #ask.rules) ~= ask.rules then
    return answer
  end
  requeue()
  settle()
  local taken = {}
  while #taken < ask.want do
    local tenant, at, other = unpack(redis.call('ZRANGE', READY, '0', '1', 'WITHSCORES'))
    if not tenant or tonumber(at) > clock then
      answer.wait_ms = tenant and math.ceil((at - clock) / 1000)
      answer.front = math.max(answer.front, tonumber(filed or 0))
      break
    end
    start(tenant, other and 1 or ask.want - #taken, taken)
    answer.taken = taken
    answer.front = math.max(answer.front, tonumber(taken[#taken].name:match('^%d+')))
  end
  if answer.front ~= tonumber(front or 0) then
    redis.call('HSET', HEAD, 'front', answer.front)
  end
  return answer
end

function steps.wake()
  local entry = load(ask.name)
  if entry and entry.owner then
    entry.is_woken = true
    save(ask.name, entry)
  elseif entry then
    redis.call('ZADD', TIMERS, 'XX', 0, ask.name)
  end
  return cjson.null
end

function steps.view()
  local view = {}
  local timers = redis.call('ZRANGE', TIMERS, 0, 20 * ask.limit, 'REV', 'WITHSCORES')
  for i = 1, #timers, 2 do
    local entry = load(timers[i])
    if entry.line and (entry.why == 'failing' or entry.why == 'dead') then
      view.blocked = view.blocked or {}
      table.insert(view.blocked, {
        key = entry.label, name = timers[i], why = entry.why, due = tonumber(timers[i + 1]),
        waiting = redis.call('ZLEXCOUNT', LINES, '[' .. entry.line .. ':', '(' .. entry.line .. ';') - 1,
      })
    end
  end
  local sizes = redis.call('ZRANGE', SIZES, 0, ask.limit, 'REV', 'WITHSCORES')
  for i = 1, #sizes, 2 do
    local label = redis.call('HGET', LABELS, sizes[i])
    if label then
      view.tenants = view.tenants or {}
      table.insert(view.tenants, {
        key = label, unfinished = tonumber(sizes[i + 1]), running = tonumber(redis.call('HGET', RUNNING, sizes[i]) or 0),
      })
    end
  end
  return view
end

function steps.place()
  local entry = load(ask.name)
  local holder = entry and entry.line and redis.call('HGET', TURNS, entry.line)
  return entry and {
    key = entry.label, tenant = redis.call('HGET', LABELS, entry.tenant) or nil,
    behind = holder and holder ~= ask.name and holder or nil,
  } or cjson.null
end

local answer = steps[ARGV[1]]()
send_all()
return cjson.encode(answer)
