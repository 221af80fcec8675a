apiVersion: v1
kind: Service
metadata:
  name: {{ include "redfence.name" . }}
  labels: {{- include "redfence.labels" . | nindent 4 }}
spec:
  selector: {{- include "redfence.selector" . | nindent 4 }}
  sessionAffinity: {{ .Values.service.sessionAffinity }}
  ports:
    - { name: redis, port: {{ .Values.service.port }}, targetPort: redis }
    - { name: admin, port: 9380, targetPort: admin }
