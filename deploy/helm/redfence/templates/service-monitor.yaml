{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "redfence.name" . }}
  labels:
    {{- include "redfence.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "redfence.selector" . | nindent 6 }}
  endpoints:
    - { port: admin, interval: {{ .Values.serviceMonitor.interval }} }
{{- end }}
