# Always share/ and lib/, as `airlock` and its helpers have fixed places too.
custom_target('manual',
  input: 'manual/generate.py',
  depend_files: files('manual/command_tables.py', 'manual/completions.py', 'manual/pages.py'),
  output: ['man1', 'airlock', '_airlock', 'airlock.fish'],
  command: [find_program('python3'), '-B', '@INPUT@', '@OUTDIR@', executables],
  install: true,
  install_dir: [
    'share/man',
    'share/bash-completion/completions',
    'share/zsh/site-functions',
    'share/fish/vendor_completions.d',
  ],
)

configure_file(
  input: 'systemd/airlock.service.in',
  output: 'airlock.service',
  configuration: {'PREFIX': get_option('prefix')},
  install_dir: 'lib/systemd/system',
)
install_data('systemd/airlock-service', install_dir: 'libexec/airlock')
install_data('apparmor/airlock', install_dir: 'share/airlock/apparmor')
install_data('container/seccomp.json', install_dir: 'share/airlock')
install_subdir('../docs', install_dir: 'share/doc/airlock')
install_data('../README.md', install_dir: 'share/doc/airlock')
