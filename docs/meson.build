if for_wheel or not meson.can_run_host_binaries()
  subdir_done()
endif

foreach name, program : {'shardprop': shardprop, 'shardpropd': shardpropd}
  custom_target(
    name + '.1',
    output: name + '.1',
    command: [find_program('generate_man_page.py'), program, meson.project_version()],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endforeach
