# Two trainer pods, each of which asks the daemon of its node. Apply daemonset.yaml first.
apiVersion: v1
kind: Service
metadata:
  name: trainer
spec:
  clusterIP: None # gives the first pod the name trainer-0.trainer
  publishNotReadyAddresses: true
  selector: {job-name: trainer}
  ports:
    - {name: rendezvous, port: 29500}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: trainer
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        supplementalGroups: [10001] # the socket's
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: shardprop:0.1.0 # or yours, with shardprop's wheel installed
          command:
            - shardprop
            - run
            - --summary
            - --
            - torchrun
            - --nnodes=2
            - --nproc-per-node=2
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=trainer-0.trainer
            - --master-port=29500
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
          hostPath: {path: /run/shardprop, type: DirectoryOrCreate}
