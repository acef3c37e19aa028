unit_tests += {
  'http/sse': http_dep,
  'http/websocket': http_dep,
}
fuzzers += {
  'http_websocket': http_dep,
  'service_records': wire_dep,
}
