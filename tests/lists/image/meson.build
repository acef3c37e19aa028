unit_tests += {
  'base/dir': base_dep,
  'image/text': image_dep,
  'runtime/ranges': runtime_dep,
}
fuzzers += {
  'builder_layer': builder_dep,
  'builder_oci': builder_dep,
  'image_text': image_dep,
}
