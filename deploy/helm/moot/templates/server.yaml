{{- $server := list . "server" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "moot.metadata" $server | nindent 2 }}
spec:
  replicas: {{ int .Values.server.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "moot.labels" $server | nindent 6 }}
  template:
    metadata:
      {{- include "moot.programMetadata" $server | nindent 6 }}
    spec:
      {{- include "moot.programPod" $server | nindent 6 }}
      containers:
        - {{ include "moot.programContainer" $server | indent 10 | trim }}
          args: [serve, --host=0.0.0.0, --port=8700]
          ports:
            - {name: http, containerPort: 8700}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 150
          # /healthz fails while Redis is away, and a restart would not mend that.
          livenessProbe:
            tcpSocket: {port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Proxies send requests for a moment longer, and a forge does not repeat a delivery.
            preStop:
              exec: {command: [sleep, "5"]}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "moot.metadata" $server | nindent 2 }}
spec:
  selector:
    {{- include "moot.labels" $server | nindent 4 }}
  ports:
    - {name: http, port: 8700, targetPort: http}
---
{{ include "moot.disruptionBudget" $server }}
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "moot.metadata" $server | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "moot.name" $ }}-server
                port: {name: http}
{{- end }}
{{- end }}
