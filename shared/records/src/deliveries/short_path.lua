-- The steps that nearly every event takes, with no JSON read or written: the claim of an event that
-- has no record, a success that fits a mark, and a look at that mark for a scheduled event's message.
-- Each does what `record.lua` would, or nothing.
--
-- KEYS: as for `record.lua`.
-- ARGV, for each step: its name; the mark's field; the record's text; the rest, as `short_path.rs` packs it.
-- Returns, for each step: a word and the time, or nothing if the step is left to `record.lua`.

local VOID, SHARED_KEYS = KEYS[3], 4

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local now_text = string.format('%d', now)
local claimed, owned = 'claimed ' .. now_text, 'owned ' .. now_text
local has_void = redis.call('EXISTS', VOID) == 1

local stored, found = redis.call('MGET', unpack(KEYS, SHARED_KEYS + 1)), 0
for i = 1, #stored do
  found = found + (stored[i] and 1 or 0)
end
-- MGET passes over a key that is not a string, which must be left alone.
local may_claim = is_whole and found == redis.call('EXISTS', unpack(KEYS, SHARED_KEYS + 1))

local answers, locks, finished, taken, endings = {}, {}, {}, {}, {}

local function claim(key, field, head, rest)
  local seq, received, needs_noted, lengths, token, source = struct.unpack('>I6I6I6c12ss', rest)
  if taken[key] or needs_noted > noted or get_mark(field) or was_acked(source, seq, received)
    or has_void and redis.call('ZSCORE', VOID, token) then
    return false
  end
  if not endings[lengths] then
    local lease, timeout = struct.unpack('>I6I6', lengths)
    endings[lengths] = string.format(',"at":%d,"first_try":%d,"lease_until":%d,"deadline":%d}',
      now, now, now + lease, now + timeout)
  end
  taken[key], locks[#locks + 1], locks[#locks + 2] = true, key, head .. endings[lengths]
  return claimed
end

-- Whether the mark is of this very copy's run. Its code 1 is for a restored one.
local function is_run_of(mark, rest)
  local seq, received, digest = struct.unpack('>I6I6c12', rest)
  local answer, its_seq = struct.unpack('>I2I5', mark, 9)
  return its_seq == seq and mark:sub(24, 35) == digest and math.floor(answer / 4096) ~= 1
    and received <= mark_expires(mark)
end

for i = 1, #stored do
  local key, step, field, text, rest = KEYS[i + SHARED_KEYS], unpack(ARGV, 4 * i - 3, 4 * i)
  answers[i] = false
  if step == 'claim' then
    answers[i] = may_claim and not stored[i] and claim(key, field, text, rest) or false
  elseif step == 'look' then
    local mark = may_claim and not stored[i] and get_mark(field)
    answers[i] = mark and is_run_of(mark, rest) and 'completed ' .. now_text or false
  elseif stored[i] == text then
    put_mark(field, now, rest)
    answers[i], finished[#finished + 1] = owned, key
  end
end
if #locks > 0 then
  redis.call('MSET', unpack(locks))
end
if #finished > 0 then
  redis.call('DEL', unpack(finished))
end
count_marks()
return answers
