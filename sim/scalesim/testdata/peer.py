"""Runs SCALE-Sim on CONFIG TOPOLOGY {conv,gemm}, and prints its figures as JSON.

Its own command always writes traces and keeps every layer's matrices, which takes over 6 GB
for ResNet-18. This drives its layer simulator with neither, which can only flatter it.
"""

import contextlib
import json
import resource
import sys
import time

from scalesim.layout_utils import layouts
from scalesim.scale_config import scale_config
from scalesim.single_layer_sim import single_layer_sim
from scalesim.topology_utils import topologies


def run_layer(i, config, topology):
    layer = single_layer_sim()
    layer.set_params(
        layer_id=i,
        config_obj=config,
        topology_obj=topology,
        layout_obj=layouts(),
        verbose=False,
    )
    layer.run()
    return {
        "compute": [float(x) for x in layer.get_compute_report_items()],
        "access": [float(x) for x in layer.get_detail_report_items()],
    }


start = time.process_time()
with contextlib.redirect_stdout(sys.stderr):
    config, topology = scale_config(), topologies()
    config.read_conf_file(sys.argv[1])
    topology.load_arrays(topofile=sys.argv[2], mnk_inputs=sys.argv[3] == "gemm")
    rows = [run_layer(i, config, topology) for i in range(topology.get_num_layers())]
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
json.dump(
    {"rows": rows, "cpu_seconds": time.process_time() - start, "peak_kib": peak},
    sys.stdout,
)
