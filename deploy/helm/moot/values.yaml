# docs/guides/kubernetes.md explains these values. Put no key or password here.

image:
  # No image is published. Build worker/Dockerfile, and push it to your own registry.
  repository: moot-worker
  # The default is the chart's appVersion.
  tag: ""
  # The names of Secrets with which to pull it.
  pullSecrets: []

# The text of moot.toml, which workers and servers both read: --set-file config=moot.toml
config: ""

worker:
  # A Secret of variables that only workers get, such as OPENAI_API_KEY.
  keysSecret: ""
  replicas: 2
  # Steps at once on each worker.
  slots: 8
  # How long a stopped worker may take to finish its steps: the longest turn that
  # [cluster] max_timeout allows by default, and five minutes to prepare and record it.
  drainSeconds: 3900
  # Each worker's volume, for its caches and the replies that Redis does not have yet.
  storage: 20Gi
  storageClass: ""
  resources:
    requests: {cpu: "1", memory: 4Gi}
    limits: {memory: 8Gi}
  podAnnotations:
    # By default the node autoscaler waits only ten minutes for a pod, which could cut a turn short.
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
  # These go into the pod as they are.
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  serviceAccountName: ""

server:
  # A Secret of variables that only servers get: the forge's token, the webhook's secret and the
  # OAuth client's secret, under the names that [forges] gives them.
  keysSecret: ""
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  # These go into the pod as they are.
  podAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []

redis:
  # A Secret whose key `url` is the address of your own Redis or Sentinels. With it, the chart
  # starts no Redis, and the other values here have no effect.
  urlSecret: ""
  # A Secret whose key `password` has only letters and digits. Without it, the chart makes one.
  passwordSecret: ""
  image: redis:7
  storage: 10Gi
  storageClass: ""
  # There is no limit, because a Redis that outgrew it could not load its own file again.
  resources:
    requests: {cpu: 250m, memory: 1Gi}
  nodeSelector: {}
  tolerations: []

ingress:
  # With a host name, the chart makes an Ingress.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

metrics:
  # A Secret whose key `token` is a Moot admin's token. With it, the chart makes a ServiceMonitor
  # for the Prometheus Operator.
  tokenSecret: ""
  # The labels by which your Prometheus selects ServiceMonitors.
  labels: {}

autoscaling:
  # The address of the Prometheus that scrapes the servers. With it, KEDA scales the workers between
  # worker.replicas and maxReplicas.
  prometheus: ""
  maxReplicas: 10
