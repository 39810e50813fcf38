apiVersion: v2
name: moot
description: Moot's server and workers, and optionally their Redis.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
