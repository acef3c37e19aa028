image_sources = files(
  'manifest.c',
  'names.c',
  'plan.c',
  'shelf.c',
  'start.c',
  'template.c',
)
image_needs = [base_dep, doc_dep]

image_dep = declare_dependency(
  dependencies: image_needs,
  link_with: static_library('image', image_sources, dependencies: image_needs),
)
