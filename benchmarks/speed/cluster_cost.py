"""Runs CONFIG on a loopback cluster, and prints what its workers spent and exchanged per row."""

import os
import sys
import time

from distributed import Client, LocalCluster

import metricgate


def spent(dask_worker):
    return time.process_time(), dask_worker.transfer_outgoing_bytes_total


if __name__ == "__main__":
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(
            n_workers=os.cpu_count(), env={"POLARS_MAX_THREADS": "1"}, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        rows = metricgate.run(sys.argv[1], cluster=cluster.scheduler_address).record["rows_read"]
        seconds, sent = map(sum, zip(*client.run(spent).values(), strict=True))
    print(f"workers: {seconds / rows * 1e9:.0f} ns of CPU and {sent / rows:.1f} bytes sent per row")
