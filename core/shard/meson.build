shard_dep = meta_dep
