apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "redfence.name" . }}
  labels: {{- include "redfence.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "redfence.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "redfence.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "redfence.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.graceSeconds 5 }}
      automountServiceAccountToken: false
      # A Service named redfence would add variables that start with REDFENCE_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "redfence.selector" . | nindent 14 }}
      containers:
        - name: redfence
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: [run, --config, /etc/redfence/config/config.yaml]
          env:
            - { name: REDFENCE_LISTEN, value: "{{ include "redfence.listen" . }}" }
            - { name: REDFENCE_ADMIN, value: "0.0.0.0:9380" }
            {{- range $name, $source := .Values.secrets }}
            - { name: {{ quote $name }}, valueFrom: { secretKeyRef: {{ toJson $source }} } }
            {{- end }}
          ports:
            - { name: redis, containerPort: 6380 }
            - { name: admin, containerPort: 9380 }
          readinessProbe:
            httpGet: { path: {{ .Values.readinessPath }}, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/redfence/config }
            # Without subPath, which would not follow changes.
            - { name: rules, mountPath: /etc/redfence/rules.d }
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: { name: {{ include "redfence.name" . }} }
        - name: rules
          configMap: { name: {{ .Values.existingRules | default (printf "%s-rules" (include "redfence.name" .)) }} }
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
