{{- if .Values.autoscaling.prometheus }}
{{- $name := include "moot.name" . }}
{{- $ours := printf "{namespace=%q, service=\"%s-server\"}" .Release.Namespace $name }}
{{- if lt (int .Values.worker.replicas) 1 }}
{{- fail "With autoscaling, worker.replicas must be 1 or more: a cluster without a worker refuses new runs, so no queue would ever grow." }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "moot.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ $name }}-worker}
  minReplicaCount: {{ int .Values.worker.replicas }}
  maxReplicaCount: {{ int .Values.autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A worker that drains cannot be called back, so give them up slowly.
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - {type: Pods, value: 1, periodSeconds: 300}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote .Values.autoscaling.prometheus }}
        # Running steps count too, or busy workers with an empty queue would look idle. Every server
        # reports the whole cluster, so their figures must not be added up.
        query: >-
          sum(max by (agent) (moot_steps_waiting{{ $ours }}))
          + sum(max by (agent) (moot_steps_running{{ $ours }}))
        threshold: {{ int .Values.worker.slots | quote }}
        # A failed scrape must not look like an empty queue.
        ignoreNullValues: "false"
{{- end }}
