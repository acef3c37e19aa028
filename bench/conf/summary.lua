-- Makes wrk's last line: requests, bytes, failures.
function done(summary)
  local e = summary.errors
  local failures = e.connect + e.read + e.write + e.status + e.timeout
  io.write(string.format("%d %d %d\n", summary.requests, summary.bytes, failures))
end
