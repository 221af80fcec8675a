{{- if not .Values.existingRules }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "redfence.name" . }}-rules
  labels: {{- include "redfence.labels" . | nindent 4 }}
data:
  {{- /* As a default value, Helm would merge this file with those that are given. */}}
  {{- range $name, $text := .Values.rules | default (dict "rules.yaml" "extends: default\n") }}
  {{- if not (regexMatch "(?i)^[^.].*\\.ya?ml$" $name) }}
  {{- fail (printf "rules: %s would not be read, because its name does not end in .yaml" $name) }}
  {{- end }}
  {{- dict $name (ternary $text (toYaml $text) (kindIs "string" $text)) | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
