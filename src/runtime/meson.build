runtime_generators = {
  'guest_filter.h': executable('guest_filter_gen', 'guest_filter_gen.c',
    dependencies: filter_gen_dep,
    kwargs: generator_settings,
  ),
  'network_messages.h': executable('network_gen', 'network_gen.c',
    include_directories: src_inc,
    dependencies: [dependency('libmnl'), dependency('libnftnl')],
    kwargs: generator_settings,
  ),
}

runtime_sources = files(
  'bind.c',
  'birth.c',
  'caveat.c',
  'cgroup.c',
  'cgroup_parent.c',
  'cgroup_usage.c',
  'devices.c',
  'hidden.c',
  'host_template.c',
  'ids.c',
  'inside.c',
  'kvm.c',
  'loop_disk.c',
  'mount_table.c',
  'namespace.c',
  'network.c',
  'overlay.c',
  'path.c',
  'program.c',
  'ranges.c',
  'restriction.c',
  'rootfs.c',
  'runtime.c',
  'subids.c',
  'firecracker/answer.c',
  'firecracker/api.c',
  'firecracker/firecracker.c',
  'vm/console.c',
  'vm/disk.c',
  'vm/initramfs.c',
  'vm/kernel.c',
  'vm/launch.c',
  'vm/qemu.c',
  'vm/site.c',
  'vm/vm.c',
)
foreach header, generator : runtime_generators
  runtime_sources += custom_target(output: header, capture: true, command: generator)
endforeach

runtime_dep = declare_dependency(
  dependencies: [base_dep, image_dep],
  link_with: static_library('runtime', runtime_sources, dependencies: [base_dep, image_dep]),
)
