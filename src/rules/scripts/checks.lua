-- What the checks of key and argument rules call. `args` holds the call as Redis will see it.
local args, keys = {...}, {}
for at = 1, select('#', ...) do
  if type(args[at]) == 'number' then args[at] = string.format('%.17g', args[at]) end
  -- Redis rejects the call.
  if type(args[at]) ~= 'string' then return end
end

local function pick(first, last, step)
  for at = first, math.min(last, #args), step do keys[#keys + 1] = args[at] end
end

-- May be true by chance, since the prefixes are run together.
local function begins(length, prefixes)
  for at = 1, #keys do
    if find(prefixes, string.sub(keys[at], 1, length), 1, true) then return true end
  end
end

-- A rule that permits needs every key to match, and any other rule one.
local function keyed(permits, patterns)
  for _, key in ipairs(keys) do
    local found = false
    for _, pattern in ipairs(patterns) do found = found or find(key, pattern) ~= nil end
    if found ~= permits then return found end
  end
  return permits and #keys > 0
end

-- `true` stands for any number of arguments. An option is read only up to a NUL.
local function fits(permits, patterns, n, at)
  local pattern, text = patterns[n], args[at]
  if pattern == true then
    for rest = at, #args + 1 do if fits(permits, patterns, n + 1, rest) then return true end end
    return false
  end
  if not (pattern and text) then return not (pattern or text) end
  local found = find(lower(text), pattern) ~= nil
  if found == permits then found = find(match(lower(text), '^%Z*'), pattern) ~= nil end
  return found and fits(permits, patterns, n + 1, at + 1)
end
