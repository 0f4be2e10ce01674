# The agents mount a part of their hosts, which the service's own namespace forbids.
# Whoever can make pods or tokens here can speak for any node.
apiVersion: v1
kind: Namespace
metadata:
  name: region-scheduler-agents
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: agent, namespace: region-scheduler-agents}
---
# The service asks the cluster which node a token was made for.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: region-scheduler-token-review}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: region-scheduler-token-review}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: region-scheduler-token-review}
subjects:
  - {kind: ServiceAccount, name: region-scheduler, namespace: region-scheduler}
