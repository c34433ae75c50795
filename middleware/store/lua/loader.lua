-- The start of every script. Valkey has no `require`, so scripts.ts appends each file as an entry of `modules`.
-- Valkey runs a script from the top on every call, and a module that the call does not need is never set up.
local modules, loaded = {}, {}

-- selene: allow(unused_variable)
local function require(name)
  loaded[name] = loaded[name] or modules[name]()
  return loaded[name]
end
