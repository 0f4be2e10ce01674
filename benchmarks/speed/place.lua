-- For wrk: the plain request of `scheduler bench load`. The argument seeds its random ids.

local headers = {["Content-Type"] = "application/json"}
local body = '{"id":"%06x%06x%06x%06x-bench","policy":"balanced","workloads":[{"cpus":1,"memory_mib":2048}]}'

local function digits()
  return math.random(0, 0xffffff)
end

function init(arguments)
  math.randomseed(tonumber(arguments[1]))
end

function request()
  return wrk.format("POST", nil, headers, body:format(digits(), digits(), digits(), digits()))
end
