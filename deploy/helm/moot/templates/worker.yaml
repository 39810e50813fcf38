{{- $worker := list . "worker" -}}
# A StatefulSet, so that a worker's successor finds the replies that it could not give to Redis.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "moot.metadata" $worker | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.prometheus }}
  replicas: {{ int .Values.worker.replicas }}
  {{- end }}
  serviceName: {{ include "moot.name" . }}-worker
  # Scaling does not wait for a worker that drains. Updates still replace one at a time.
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "moot.labels" $worker | nindent 6 }}
  template:
    metadata:
      {{- include "moot.programMetadata" $worker | nindent 6 }}
    spec:
      {{- include "moot.programPod" $worker | nindent 6 }}
      terminationGracePeriodSeconds: {{ int .Values.worker.drainSeconds }}
      containers:
        - {{ include "moot.programContainer" $worker | indent 10 | trim }}
          args:
            - worker
            # The flag beats the configuration, so a node without Landlock stops the worker.
            - --sandbox=landlock
            - --concurrency={{ int .Values.worker.slots }}
            - --probe-host=0.0.0.0
            - --probe-port=8701
          ports:
            - {name: probes, containerPort: 8701}
          startupProbe:
            httpGet: {path: /livez, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
            # Without a heartbeat it has lost its steps to the others, so it has nothing to drain.
            terminationGracePeriodSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            timeoutSeconds: 5
  volumeClaimTemplates:
    - {{ include "moot.claim" $worker | indent 6 | trim }}
---
{{ include "moot.disruptionBudget" $worker }}
