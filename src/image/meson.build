image_sources = files(run_command(lister, meson.current_source_dir(), check: true).stdout().split())
image_needs = [base_dep, doc_dep]

image_dep = declare_dependency(
  dependencies: image_needs,
  link_with: static_library('image', image_sources, dependencies: image_needs),
)
