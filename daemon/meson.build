daemon_dep = disabler()
