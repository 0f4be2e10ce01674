apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: false
profiles:
  - schedulerName: region-scheduler
# Shown only a sample, we could refuse a pod that fits on another node.
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: https://region-scheduler.region-scheduler.svc:8897/extender
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    # Without it, kube-scheduler evicts pods for one that we then refuse.
    preemptVerb: preempt
    # Our best node then wins, whatever the built-in scores say. With 1, our choice is one voice among theirs.
    weight: 1000
    nodeCacheCapable: true
    httpTimeout: 30s
    enableHTTPS: true
    tlsConfig:
      caFile: /etc/kube-scheduler-secrets/ca.pem
      certFile: /etc/kube-scheduler-secrets/client.pem
      keyFile: /etc/kube-scheduler-secrets/client.key
