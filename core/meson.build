core_dep = meta_dep
