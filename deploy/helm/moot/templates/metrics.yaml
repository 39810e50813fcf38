{{- if .Values.metrics.tokenSecret }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "moot.metadata" (list . "server") | nindent 2 }}
    {{- with .Values.metrics.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "moot.labels" (list . "server") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      authorization:
        credentials: {name: {{ quote .Values.metrics.tokenSecret }}, key: token}
{{- end }}
