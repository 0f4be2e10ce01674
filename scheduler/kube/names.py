"""The names that we go by in a cluster."""

SOURCE = "kubernetes"

# Annotations by which a pod asks for something.
POLICY = "region-scheduler/policy"
GROUP = "region-scheduler/group"
GPU_SHARE = "region-scheduler/gpu-share"

# The annotation that tells a pod the ids of its devices, joined by commas.
DEVICES = "region-scheduler/devices"

# The label that opens a node's GPUs to shares.
SHARED_GPUS = "region-scheduler/shared-gpus"
