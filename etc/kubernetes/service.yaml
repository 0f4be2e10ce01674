apiVersion: v1
kind: Service
metadata: {name: region-scheduler, namespace: region-scheduler}
spec:
  selector: {app.kubernetes.io/name: region-scheduler}
  ports:
    - {name: https, port: 8897, targetPort: https}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: ledger, namespace: region-scheduler}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: region-scheduler, namespace: region-scheduler}
spec:
  # A SQLite ledger has one replica. With SCHEDULER_DATABASE on PostgreSQL or MariaDB, run several and drop the claim.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: region-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: region-scheduler}
    spec:
      serviceAccountName: region-scheduler
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: region-scheduler
          args: [serve, --config, /etc/scheduler/settings.toml]
          ports:
            - {name: https, containerPort: 8897}
          # Loading a large fleet takes a while.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/scheduler, readOnly: true}
            - {name: secrets, mountPath: /etc/scheduler-secrets, readOnly: true}
            - {name: ledger, mountPath: /var/lib/scheduler}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: region-scheduler}}
        - {name: secrets, secret: {secretName: region-scheduler}}
        - {name: ledger, persistentVolumeClaim: {claimName: ledger}}
        - {name: tmp, emptyDir: {}}
