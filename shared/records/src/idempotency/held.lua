-- Reads a record if it is held. Given the token that such a read returned, also deletes it.
--
-- KEYS: as for write.lua.
-- Returns: nothing, or the record.

local version, id, token_to_release = unpack(ARGV)

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local v, state, lease_until, token, key, request, cause, started_at = unpack(redis.call(
  'HMGET', KEYS[1], 'v', 'state', 'lease_until', 'token', 'key', 'request', 'cause', 'started_at'))

if v ~= version or (state ~= 'running' and state ~= 'held') or tonumber(lease_until) > now then
  return false
end
local expires_at = redis.call('PEXPIRETIME', KEYS[1])
if token_to_release then
  if token_to_release ~= token then
    return false
  end
  redis.call('DEL', KEYS[1])
  redis.call('ZREM', KEYS[2], id)
end
return { token, key, request, cause, started_at, expires_at }
