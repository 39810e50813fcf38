-- Appending to a project's ledger. It is put before redis.lua, and before a migration's script.
-- From ARGV[first] on come three values for each entry: its project, its tags and its record.
-- The first tag is the entry's own, so one that is there already is left out.
local function append_entries(first)
  local found = {}
  for i = first, #ARGV, 3 do
    local key, tags = 'moot:ledger:' .. ARGV[i], cjson.decode(ARGV[i + 1])
    found[key] = found[key] or {}
    if not found[key][tags[1]] and redis.call('HEXISTS', key .. ':tags', tags[1]) == 0 then
      local number = redis.call('HLEN', key) + 1
      redis.call('HSET', key, number, ARGV[i + 2])
      for _, tag in ipairs(tags) do
        found[key][tag] = found[key][tag] or {}
        table.insert(found[key][tag], number)
      end
    end
  end
  for key, numbers in pairs(found) do
    for tag, new in pairs(numbers) do
      local known = redis.call('HGET', key .. ':tags', tag) or ''
      redis.call('HSET', key .. ':tags', tag, known .. ' ' .. table.concat(new, ' '))
    end
  end
end
