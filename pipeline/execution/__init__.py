"""Where per-video work runs: processes on this machine, or the same processes under Dask workers."""
