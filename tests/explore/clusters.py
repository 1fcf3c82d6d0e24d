def local_cluster(folder, **more):
    """Two workers of one thread each, on loopback."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        local_directory=folder,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **more,
    )
