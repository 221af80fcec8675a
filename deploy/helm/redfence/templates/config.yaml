apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "redfence.name" . }}
  labels: {{- include "redfence.labels" . | nindent 4 }}
data:
  config.yaml: | {{- include "redfence.config" . | nindent 4 }}
