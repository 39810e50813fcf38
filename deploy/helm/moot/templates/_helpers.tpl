{{/* Short enough for a suffix, and for the hash that a StatefulSet adds to it in a label. */}}
{{- define "moot.name" -}}
{{ ternary .Release.Name (printf "%s-moot" .Release.Name) (contains "moot" .Release.Name) | trunc 44 | trimSuffix "-" }}
{{- end }}

{{/* The templates that take a list get the chart's context and a role: server, worker or redis. */}}

{{/* No label names a version, or each upgrade would restart Redis. */}}
{{- define "moot.labels" -}}
app.kubernetes.io/name: moot
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "moot.metadata" -}}
name: {{ include "moot.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "moot.labels" . | nindent 2 }}
{{- end }}

{{- define "moot.pod" -}}
{{- $values := (first .).Values -}}
automountServiceAccountToken: false
# A Service named moot-... would put MOOT_ variables among Moot's own settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick (get $values (last .)) "nodeSelector" "tolerations" "serviceAccountName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "moot.container" -}}
name: {{ last . }}
resources: {{ toJson (get (first .).Values (last .)).resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "moot.claim" -}}
{{- $role := get (first .).Values (last .) -}}
metadata: {name: state}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: {{ quote $role.storage }}}
  {{- with $role.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}

{{- define "moot.redisPassword" -}}
secretKeyRef:
  name: {{ .Values.redis.passwordSecret | default (printf "%s-redis" (include "moot.name" .)) | quote }}
  key: password
{{- end }}

{{/* The rest is what servers and workers have in common. */}}

{{- define "moot.programMetadata" -}}
{{- $values := (first .).Values -}}
labels:
  {{- include "moot.labels" . | nindent 2 }}
annotations:
  # Moot reads its configuration once, so a change must replace the pods.
  checksum/config: {{ sha256sum $values.config | quote }}
  {{- with (get $values (last .)).podAnnotations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "moot.programPod" -}}
{{ include "moot.pod" . }}
# As process 1, Moot would inherit orphans, and would ignore a SIGTERM that came while it started.
shareProcessNamespace: true
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "moot.labels" . | nindent 8 }}
volumes:
  - name: config
    configMap: {name: {{ include "moot.name" (first .) }}-config}
  - name: tmp
    emptyDir: {}
  {{- if eq (last .) "server" }}
  - name: state
    emptyDir: {}
  {{- end }}
  {{- with (get (first .).Values (last .)).volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "moot.programContainer" -}}
{{- $chart := first . }}
{{- $role := get $chart.Values (last .) -}}
{{ include "moot.container" . }}
image: "{{ $chart.Values.image.repository }}:{{ $chart.Values.image.tag | default $chart.Chart.AppVersion }}"
terminationMessagePolicy: FallbackToLogsOnError
env:
  # As variables, these also hold for a command in `kubectl exec`.
  - {name: MOOT_CONFIG, value: /etc/moot/moot.toml}
  # The volume's root belongs to root, and Moot makes a folder that only it may enter.
  - {name: MOOT_STATE_DIR, value: /var/lib/moot/state}
  {{- if $chart.Values.redis.urlSecret }}
  - name: MOOT_REDIS_URL
    valueFrom:
      secretKeyRef: {name: {{ quote $chart.Values.redis.urlSecret }}, key: url}
  {{- else }}
  - name: MOOT_REDIS_PASSWORD
    valueFrom:
      {{- include "moot.redisPassword" $chart | nindent 6 }}
  - name: MOOT_REDIS_URL
    value: redis://:$(MOOT_REDIS_PASSWORD)@{{ include "moot.name" $chart }}-redis:6379/0
  {{- end }}
  {{- with $role.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $role.keysSecret }}
{{- if eq $chart.Values.worker.keysSecret $chart.Values.server.keysSecret }}
{{- fail "worker.keysSecret and server.keysSecret name the same Secret. Make two, so that workers get no key of a forge and servers none of a provider." }}
{{- end }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
volumeMounts:
  - {name: config, mountPath: /etc/moot, readOnly: true}
  - {name: state, mountPath: /var/lib/moot}
  - {name: tmp, mountPath: /tmp}
  {{- with $role.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "moot.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "moot.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "moot.labels" . | nindent 6 }}
{{- end }}
