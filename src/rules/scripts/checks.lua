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

-- A glob with several stars comes in pieces, and each takes the first place where it fits.
local function like(text, glob)
  if type(glob) == 'string' then return find(text, glob) ~= nil end
  local last, _ = 0
  for n = 1, #glob do
    _, last = find(text, glob[n], last + 1)
    if not last then return false end
  end
  return true
end

-- A rule that permits needs every key to match, and any other rule one.
local function keyed(permits, globs)
  for _, key in ipairs(keys) do
    local found = false
    for _, glob in ipairs(globs) do found = found or like(key, glob) end
    if found ~= permits then return found end
  end
  return permits and #keys > 0
end

-- An option is read only up to a NUL.
local function fit(permits, text, glob)
  local found = like(lower(text), glob)
  if found == permits then found = like(match(lower(text), '^%Z*'), glob) end
  return found
end

-- `true` stands for any number of arguments, and only the last one is ever retried.
local function fits(permits, globs, at)
  local n, after_any, untried = 1
  while args[at] do
    if globs[n] == true then n, after_any, untried = n + 1, n + 1, at + 1
    elseif globs[n] and fit(permits, args[at], globs[n]) then n, at = n + 1, at + 1
    elseif after_any then n, at, untried = after_any, untried, untried + 1
    else return false end
  end
  while globs[n] == true do n = n + 1 end
  return not globs[n]
end
