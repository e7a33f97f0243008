# One daemon on each node, shared by all its trainers. job.yaml is such a trainer.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: shardprop
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: shardprop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shardprop}
    spec:
      terminationGracePeriodSeconds: 70
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes the folder for root alone.
        - name: own-folder
          image: shardprop:0.1.0
          command: [chown, "10001:10001", /run/shardprop]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 32Mi}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: socket, mountPath: /run/shardprop}
      containers:
        - name: shardpropd
          image: shardprop:0.1.0
          command: [shardpropd, --socket-group=10001, --workers=2, --worker-memory=1G]
          env:
            - {name: SHARDPROP_SOCKET, value: /run/shardprop/shardprop.sock}
            - {name: SHARDPROP_METRICS, value: "0.0.0.0:9464"}
          ports:
            - {name: metrics, containerPort: 9464}
          # This one asks over the socket, as a trainer does.
          startupProbe:
            exec: {command: [shardprop, stats, --json]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            # No CPU limit: a throttled daemon would stall every rank.
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/shardprop}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: socket
          hostPath: {path: /run/shardprop, type: DirectoryOrCreate}
        - name: scratch
          emptyDir: {sizeLimit: 64Mi}
