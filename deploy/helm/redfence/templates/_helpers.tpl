{{/* Leaves room for a suffix within the 63 characters of a name. */}}
{{- define "redfence.name" -}}
{{- $name := ternary .Release.Name (printf "%s-redfence" .Release.Name) (contains "redfence" .Release.Name) -}}
{{ $name | trunc 56 | trimSuffix "-" }}
{{- end }}

{{- define "redfence.selector" -}}
app.kubernetes.io/name: redfence
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "redfence.labels" -}}
{{ include "redfence.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "redfence.listen" -}}
{{ if .Values.listenTls }}tls://{{ end }}0.0.0.0:6380
{{- end }}

{{- define "redfence.config" -}}
{{- $_ := required "set config.upstream, such as redis://redis:6379" .Values.config.upstream -}}
{{- $own := dict
  "rules" "../rules.d"
  "shutdown_delay" (printf "%vs" .Values.shutdown.delaySeconds)
  "shutdown_grace" (printf "%vs" .Values.shutdown.graceSeconds) -}}
{{- range concat (keys $own) (list "listen" "admin") -}}
{{- if hasKey $.Values.config . }}{{ fail (printf "remove config.%s: the chart sets it" .) }}{{ end -}}
{{- end -}}
{{ toYaml .Values.config }}
{{ toYaml $own }}
{{- end }}
