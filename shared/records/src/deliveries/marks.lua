-- The start of every script that reads or writes marks. `mark.rs` describes them.
--
-- KEYS[1] is the destination's progress, which counts the marks and their buckets. The buckets
-- grow by linear hashing: they split in turn, one for every so many new marks, so that finding a
-- mark takes one read however many there are.

-- The fullest bucket then stays under 128, past which a stock Redis stores it less compactly.
local MARKS_PER_BUCKET = 40
local PROGRESS = KEYS[1]
local BUCKET = PROGRESS:sub(1, -#'progress' - 1) .. 'marks:'

local is_whole, buckets, noted = unpack(redis.call('HMGET', PROGRESS, 'whole', 'buckets', 'noted'))
buckets, noted = tonumber(buckets or 1), tonumber(noted or 0)
-- The number of buckets when this round of splits began.
local round = 2 ^ (select(2, math.frexp(buckets)) - 1)
local marks_added = 0

local function bucket_of(field)
  local number = struct.unpack('>I4', field) % (2 * round)
  return BUCKET .. (number < buckets and number or number - round)
end

local function get_mark(field)
  return redis.call('HGET', bucket_of(field), field)
end

local function put_mark(field, at, rest)
  local mark = struct.pack('>I6', at) .. rest
  marks_added = marks_added + redis.call('HSET', bucket_of(field), field, mark)
  return mark
end

local function drop_mark(field)
  marks_added = marks_added - redis.call('HDEL', bucket_of(field), field)
end

local function split()
  local from, to = BUCKET .. buckets - round, BUCKET .. buckets
  local entries, moved, fields = redis.call('HGETALL', from), {}, {}
  for i = 1, #entries, 2 do
    if struct.unpack('>I4', entries[i]) % (2 * round) == buckets then
      local count = #fields
      fields[count + 1], moved[2 * count + 1], moved[2 * count + 2] = entries[i], entries[i], entries[i + 1]
    end
    -- A sender can choose ids that share a bucket, and `unpack` takes only so many.
    if #fields == 1000 or #fields > 0 and i == #entries - 1 then
      redis.call('HSET', to, unpack(moved))
      redis.call('HDEL', from, unpack(fields))
      moved, fields = {}, {}
    end
  end
  buckets = buckets + 1
  round = buckets == 2 * round and buckets or round
  redis.call('HSET', PROGRESS, 'buckets', buckets)
end

-- For the end of a script that may have put or dropped any.
local function count_marks()
  if marks_added ~= 0 then
    local marks = redis.call('HINCRBY', PROGRESS, 'marks', marks_added)
    while marks_added > 0 and marks > buckets * MARKS_PER_BUCKET do
      split()
    end
  end
end

local UNITS = { 1000, 60000, 3600000, 86400000 }

local function mark_expires(mark)
  local at, keep = struct.unpack('>I6I2', mark)
  return at + math.floor(keep / 4) * UNITS[keep % 4 + 1]
end

-- By their codes, from 2. `mark.rs` has the same list.
local STATUSES = { 0, 200, 201, 202, 203, 204, 205, 206, 207, 208, 302, 303, 304, 409 }
local UNTIMED = 0xfff

-- The record that a mark stands for.
local function read_mark(mark)
  local at, _, answer, seq = struct.unpack('>I6I2I2I5', mark)
  local code, took = math.floor(answer / 4096), answer % 4096
  local restored = code == 1 or nil
  return {
    v = 2, state = 'COMPLETED', at = at, expires = mark_expires(mark), seq = seq,
    restored = restored, attempts = restored and 0 or 1, status = STATUSES[code - 1],
    took = took ~= UNTIMED and took % 1024 * 10 ^ math.floor(took / 1024) or nil,
    token = string.rep('%02x', 8):format(mark:byte(16, 23)),
    digest = string.rep('%02x', 12):format(mark:byte(24, 35)),
    output = #mark > 35 and mark:sub(36) or nil,
  }
end

