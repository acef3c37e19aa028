store_sources = files(run_command(lister, meson.current_source_dir(), check: true).stdout().split())
store_needs = [base_dep, dependency('sqlite3', version: '>=3.31')]

store_dep = declare_dependency(
  dependencies: store_needs,
  link_with: static_library('store', store_sources, dependencies: store_needs),
)
