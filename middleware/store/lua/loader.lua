-- The start of every script. Valkey has no `require`, so scripts.ts fills `modules` with a function for each file.
-- Valkey runs a script from the top on every call, so what a call does not need is never set up. For the same
-- reason tables are made whole, in one constructor: one that grows field by field is copied several times.
local modules = nil

-- selene: allow(unused_variable)
local function require(name)
  local module = modules[name]
  if type(module) == "function" then
    module = module()
    modules[name] = module
  end
  return module
end
