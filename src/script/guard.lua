-- Sent as one line without these comments. The script's own code follows the last line.
return (function(script)
  local real, lower, find, match, type = redis, string.lower, string.find, string.match, type
  local refusal, globals, shut

  -- Gives the error, if the rules refuse this call. Redis may read a name only up to a NUL.
  local function check(...)
    local name, sub = ...
    if type(name) ~= 'string' then return end
    name = match(lower(name), '^%Z*')
    $CHECKS
  end

  -- From 7.0 on, Redis sends a raised table as it is. Earlier ones have no REDIS_VERSION.
  local function raise(why)
    refusal = why
    error(real.REDIS_VERSION and {err = why} or why, 0)
  end

  local guarded = setmetatable({
    call = function(...)
      local why = check(...)
      if why then raise(why) end
      return real.call(...)
    end,
    pcall = function(...)
      local why = check(...)
      if why then return {err = why} end
      return real.pcall(...)
    end
  }, {
    __metatable = false,
    -- Setting `call` to nil must not uncover the real one.
    __index = function(_, key)
      if key ~= 'call' and key ~= 'pcall' then return real[key] end
    end
  })
  $BACK_DOORS

  if real.REDIS_VERSION then return script(guarded, guarded, globals, shut, shut, shut, shut) end
  local ok, result = pcall(script, guarded, guarded, globals, shut, shut, shut, shut)
  if ok then return result end
  if refusal and result == refusal then return {err = result} end
  error(result, 0)
end)(function(redis, server, _G, getfenv, setfenv, load, loadstring, ...)
