proto_dep = core_dep
