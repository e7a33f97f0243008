cli_dep = disabler()
