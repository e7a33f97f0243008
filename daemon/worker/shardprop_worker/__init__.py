"""The processes that shardpropd starts for the ops that have no C rule."""
