# One daemon for each NVIDIA GPU. It needs the Secret raycastd-token; see docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: raycastd
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: raycastd}
  strategy:
    # A new pod needs the GPU that an old one gives up.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: raycastd}
    spec:
      automountServiceAccountToken: false
      # Links would add RAYCASTD_* variables, where the daemon reads its flags.
      enableServiceLinks: false
      # Longer than the daemon's --drain-time.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: raycastd
          image: raycastd:0.1.0
          args:
            - --device=gpu
            - --token-file=/run/secrets/raycastd/token
            - --log-format=json
            - --host-memory=8GiB
            - --queue-memory=1GiB
          ports:
            - {name: grpc, containerPort: 50151}
            - {name: metrics, containerPort: 9151}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /run/secrets/raycastd, readOnly: true}
            - {name: cache, mountPath: /home/raycastd}
      volumes:
        - name: token
          secret: {secretName: raycastd-token}
        - name: cache
          emptyDir: {}
---
# Headless: the name resolves to every ready pod, and clients spread their connections over them.
apiVersion: v1
kind: Service
metadata:
  name: raycastd
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: raycastd}
  ports:
    - {name: grpc, port: 50151, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: raycastd
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: raycastd}
