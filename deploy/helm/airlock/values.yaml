# docs/kubernetes.md explains these.

image:
  repository: "" # where you pushed the image of `./dev image`
  tag: "" # by default, the chart's appVersion
  digest: "" # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

# Keys of Secrets that you make. The chart takes no secret as a value.
secrets:
  database: {name: airlock, key: database}
  blobs: {name: airlock, key: blobs}
  masterKey: {name: airlock, key: master-key}
  tls: "" # the name of a kubernetes.io/tls Secret; without one, plain HTTP

# Keys of config.yaml, for every node.
settings:
  memory: 1G
  disk: 4G
  pids: 1024

# Arguments of airlock, for commands that run before each node starts, such as
# [template, pull, "python:3.12-slim"].
prepare: []

leaseSeconds: 30
drainSeconds: 300

# Each pool is a StatefulSet. It has what poolDefaults has, unless it says otherwise.
pools:
  plain:
    replicas: 2
  kvm:
    replicas: 0
    privileged: true
    nodeSelector: {airlock/kvm: "true"}
    prepare: [[kernel, install]]

poolDefaults:
  replicas: 1
  privileged: false
  memory: 8Gi # the pod's request and limit
  sandboxMemory: 6G # for the sum of its sandboxes' limits
  cpu: "2" # its request
  devices: {} # further resources, such as a device plugin's
  storage: 50Gi
  storageClass: ""
  prepare: []
  nodeSelector: {}
  tolerations: []
  annotations: {}

service:
  type: ClusterIP
  port: 8080
  annotations: {}

seccomp:
  install: true # puts the profile on each machine of a pool that is not privileged
  kubeletFolder: /var/lib/kubelet

networkPolicy:
  enabled: true
  # Who may call the API. By default, pods of the same namespace; if empty, nobody.
  callers:
    - podSelector: {}
  dns:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: kube-system}
  internet: true # public IPv4 addresses
  # Further rules: for the database, the bucket and anything else that is private.
  egress: []

# Further variables, volumes and mounts of the nodes, as in a pod.
env: []
volumes: []
volumeMounts: []
