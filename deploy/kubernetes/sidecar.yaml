# A trainer with a daemon of its own, for clusters that forbid hostPath. Needs Kubernetes 1.29.
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer-with-sidecar
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 70
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        supplementalGroups: [10001] # the socket's
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # A native sidecar: the trainer starts once its probe passes, and it stops with the trainer.
        - name: shardpropd
          restartPolicy: Always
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
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/shardprop}
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: trainer
          image: shardprop:0.1.0 # or yours, with shardprop's wheel installed
          command:
            - shardprop
            - run
            - --summary
            - --
            - torchrun
            - --standalone
            - --nproc-per-node=4
            - /opt/shardprop/examples/train.py
          env:
            - {name: SHARDPROP_SOCKET, value: /run/shardprop/shardprop.sock}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The folder, not the socket: a restarted daemon makes a new one.
            - {name: socket, mountPath: /run/shardprop, readOnly: true}
      volumes:
        - name: socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: scratch
          emptyDir: {sizeLimit: 64Mi}
