"""`shardprop check`: compares the installed DTensor with the rules, op by op."""
