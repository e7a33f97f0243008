foreach_dep = meta_dep
