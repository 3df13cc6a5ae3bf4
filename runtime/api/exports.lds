{
  global: byoblas_graph_*; byoblas_memory_*; byoblas_pool_*; byoblas_stream_*;
    byoblas_devices; byoblas_last_error; byoblas_version;
  local: *;
};
