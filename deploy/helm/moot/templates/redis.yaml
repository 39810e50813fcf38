{{- if not .Values.redis.urlSecret }}
{{- $redis := list . "redis" }}
{{- $name := printf "%s-redis" (include "moot.name" .) }}
{{- if not .Values.redis.passwordSecret }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "moot.metadata" $redis | nindent 2 }}
data:
  {{- /* An upgrade keeps the password, which the running pods have. */}}
  password: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" (randAlphaNum 48 | b64enc) | quote }}
---
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "moot.metadata" $redis | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "moot.labels" $redis | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "moot.labels" $redis | nindent 8 }}
    spec:
      {{- include "moot.pod" $redis | nindent 6 }}
      containers:
        - {{ include "moot.container" $redis | indent 10 | trim }}
          image: {{ quote .Values.redis.image }}
          # The password goes in through standard input, since the node shows every argument.
          command:
            - sh
            - -c
            - |
              exec redis-server - <<END
              port 6379
              dir /data
              requirepass "${REDISCLI_AUTH:?}"
              appendonly yes
              appendfsync always
              maxmemory-policy noeviction
              END
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                {{- include "moot.redisPassword" . | nindent 16 }}
          ports:
            - {name: redis, containerPort: 6379}
          # It has no liveness probe, which could end it again and again while it loads a large file.
          readinessProbe:
            exec: {command: [sh, -c, "redis-cli -p 6379 ping | grep -q PONG"]}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: state, mountPath: /data}
  volumeClaimTemplates:
    - {{ include "moot.claim" $redis | indent 6 | trim }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "moot.metadata" $redis | nindent 2 }}
spec:
  selector:
    {{- include "moot.labels" $redis | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "moot.metadata" $redis | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "moot.labels" $redis | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: redis}]
      from:
        {{- range list "server" "worker" }}
        - podSelector:
            matchLabels:
              {{- include "moot.labels" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
