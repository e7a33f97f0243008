rpc_dep = proto_dep
