"""Runs CONFIG on a loopback cluster, and prints what its workers and its scheduler spent.

cluster_cost.py CONFIG [WORKERS]. Without WORKERS, there is one for each core.
"""

import sys
import time

from metricgate.system.startup import tune_process


def of_worker(dask_worker):
    return time.process_time(), dask_worker.transfer_outgoing_bytes_total


def of_scheduler(dask_scheduler):
    """It has a thread of this process to itself."""
    return time.thread_time(), dask_scheduler.n_tasks


def spent(client):
    workers = map(sum, zip(*client.run(of_worker).values(), strict=True))
    return *workers, *client.run_on_scheduler(of_scheduler)


if __name__ == "__main__":
    tune_process()  # as the command does
    from distributed import Client

    import metricgate
    from metricgate.engine.cluster import local_cluster
    from metricgate.system.threads import cores

    config, *workers = sys.argv[1:]
    with (
        local_cluster(int(workers[0]) if workers else cores()) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        before = spent(client)
        rows = metricgate.run(config, cluster=cluster.scheduler_address).record["rows_read"]
        seconds, sent, scheduling, tasks = (
            now - then for now, then in zip(spent(client), before, strict=True)
        )
    print(
        f"workers: {seconds / rows * 1e9:.0f} ns of CPU and {sent / rows:.1f} bytes sent per row; "
        f"scheduler: {tasks:,} tasks at {scheduling / tasks * 1e3:.2f} ms"
    )
