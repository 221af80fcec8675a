replicas: 2

image:
  # Build it from deploy/Dockerfile, and push it to your registry.
  repository: redfence
  tag: ""  # The chart's appVersion.
  pullSecrets: []

# The config file: any key of docs/configuration.md, except `listen`, `admin`, `rules` and the
# two shutdown periods, which the chart sets. A change restarts the pods.
config:
  # Required. It lands in a ConfigMap, so give the password through `secrets`.
  upstream: ""
  # While Redis has no password, this turns away all clients but those in the proxy's own pod.
  protected_mode: true
  log_format: json
  workers: 2

# Serve clients over TLS. `config.tls` then names the certificate, and `volumes` brings it.
listenTls: false

# Rule files by name, or none for the `default` pack. A change reaches the running pods.
#   rules.yaml: |
#     extends: strict
rules: {}
# A ConfigMap of rule files that you keep yourself, in place of `rules`.
existingRules: ""

# Variables from Secrets, such as
#   REDFENCE_UPSTREAM_PASSWORD: { name: redis, key: password }
#   REDFENCE_ADMIN_TOKEN: { name: redfence, key: token }
secrets: {}

volumes: []
volumeMounts: []

shutdown:
  # A pod still gets new connections for a moment after it is told to stop.
  delaySeconds: 5
  graceSeconds: 25

# /readyz takes the pods out of the Service while Redis is down. With /healthz they stay in, and
# clients get LOADING instead of a refused connection.
readinessPath: /readyz

service:
  port: 6379
  # Replicas do not share the scripts that they have read, and some libraries load a script on one
  # connection and run it on another. With None, each connection goes to any replica.
  sessionAffinity: ClientIP

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

# No CPU limit: throttling would add to the latency of every client.
resources:
  requests: { cpu: 500m, memory: 256Mi }

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
