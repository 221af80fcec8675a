# redfence inside an application's pod, for Kubernetes 1.29 or later. It starts before the
# application and is stopped after it. Clients come over loopback, so protected mode lets them in.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      initContainers:
        - name: redfence
          image: redfence:0.1.0
          restartPolicy: Always
          env:
            - { name: REDFENCE_UPSTREAM, value: "redis://redis:6379" }
            - { name: REDFENCE_LISTEN, value: "127.0.0.1:6380" }
            # The kubelet's probes and Prometheus come from outside the pod.
            - { name: REDFENCE_ADMIN, value: "0.0.0.0:9380" }
            - { name: REDFENCE_RULES, value: "/etc/redfence/rules.d" }
            - { name: REDFENCE_WORKERS, value: "1" }
            - { name: REDFENCE_LOG_FORMAT, value: "json" }
          ports:
            - { name: redfence, containerPort: 9380 }
          # Not /readyz: an outage of Redis must not keep the application from starting.
          startupProbe:
            httpGet: { path: /healthz, port: 9380 }
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: 9380 }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 64Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: rules, mountPath: /etc/redfence/rules.d }
      containers:
        - name: shop
          image: shop:1.0
          env:
            - { name: REDIS_URL, value: "redis://127.0.0.1:6380" }
      volumes:
        - name: rules
          configMap: { name: shop-redfence-rules }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-redfence-rules
data:
  rules.yaml: |
    extends: default
    rules:
      - name: shop-clears-only-its-cache
        match: { commands: [FLUSHDB] }
        action: rewrite
        scope: "shop:cache:*"
