apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "moot.metadata" (list . "config") | nindent 2 }}
data:
  moot.toml: {{ toJson .Values.config }}
