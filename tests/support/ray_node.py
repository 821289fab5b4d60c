"""Runs one Ray node on loopback until stdin closes: `ray_node.py TEMP_DIR CPUS [HEAD_ADDRESS]`.

`ray start` will not do for a test. Even with usage statistics and the dashboard off, its API
server asks the cloud-metadata addresses where it is and reports that statistics are off.
"""

import os
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams


def run_node(temp_dir, cpus, head_address=None):
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert callable(Node.start_api_server), "Ray has changed: find what now starts its API server"
    Node.start_api_server = lambda *_, **__: None

    parameters = RayParams(
        gcs_address=head_address,
        node_ip_address="127.0.0.1",
        temp_dir=temp_dir,
        num_cpus=int(cpus),
        num_gpus=0,
        resources={"TPU": 0},  # Or a TPU's details would be fetched from the metadata server.
        object_store_memory=80 * 2**20,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
    )
    node = Node(parameters, head=head_address is None)
    print(node.gcs_address, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    run_node(*sys.argv[1:])
