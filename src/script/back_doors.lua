-- Part of guard.lua, for a script that may mention these globals. For any other they are nil.
shut = function()
  raise('NOPERM redfence: a script may not use load, loadstring, getfenv or setfenv, because they '
    .. 'lead around the rules. It stopped there, and its earlier writes stand.')
end
local own = {
  redis = guarded, server = guarded, getfenv = shut, setfenv = shut, load = shut, loadstring = shut
}
globals = setmetatable({redis = guarded, server = guarded}, {
  __metatable = false,
  -- Redis 6.2 keeps the other cached scripts under f_ and their SHA.
  __index = function(_, key) return own[key] or not find(key, '^f_') and _G[key] end
})
own._G = globals
