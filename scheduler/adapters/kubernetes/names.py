"""The service's annotations and labels, and the Kubernetes names that several modules read."""

SOURCE = "kubernetes"

# Annotations by which a pod asks for something.
POLICY = "region-scheduler/policy"
GROUP = "region-scheduler/group"
GPU_SHARE = "region-scheduler/gpu-share"
NUMA_POLICY = "region-scheduler/numa-policy"

# The label by which a pod joins a gang, and the annotations that describe the gang.
GANG = "region-scheduler/gang"
GANG_SIZE = "region-scheduler/gang-size"
TOGETHER = "region-scheduler/together"
TOGETHER_STRICT = "region-scheduler/together-strict"

# The annotation that tells a pod the ids of its devices, joined by commas.
DEVICES = "region-scheduler/devices"

# The annotation that tells a pod its pins, as JSON: [{"node": 0, "cpus": "4-7", "memory_mib": 8192}].
NUMA = "region-scheduler/numa"

# The label that opens a node's GPUs to shares.
SHARED_GPUS = "region-scheduler/shared-gpus"

# The start of the label that a host gets for each kind of device that only its ResourceSlices offer.
FROM_SLICES = "region-scheduler/from-slices"

# The annotation by which a pod opts out of right-sizing, and the one that records its original requests.
RIGHT_SIZE = "region-scheduler/right-size"
ORIGINAL_RESOURCES = "region-scheduler/original-resources"

# The annotations by which a node opts in to overcommit, and the one that records the raised amounts.
MAX_CPU_RATIO = "region-scheduler/max-cpu-ratio"
MAX_MEMORY_RATIO = "region-scheduler/max-memory-ratio"
RAISED_ALLOCATABLE = "region-scheduler/raised-allocatable"

# The cluster autoscaler's annotations: whether a pod may be evicted, and the volumes that it can afford to lose.
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

# The annotations on a volume claim: the node that its volume is to be made for, and that it has its volume.
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"

# The annotation on a static pod's mirror. Its value is the UID by which the kubelet knows the pod.
MIRROR = "kubernetes.io/config.mirror"
FINISHED_PHASES = ("Succeeded", "Failed")
