image:
  # No image is published. Build and push one, and name it here.
  repository: portkeeper
  # The chart's appVersion unless given.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# The policy: a map, or a file's text from --set-file policy=policy.yaml.
policy:

webhook:
  # Write the rules now, instead of leaving them to the first ready replica.
  # Service writes then fail for as long as no replica is up.
  staticRules: false
  failurePolicy: Fail
  timeoutSeconds: 10
  # Beside kube-system and portkeeper's own.
  excludedNamespaces: []
  # The port of the Service that the API server calls.
  port: 443

certificates:
  # builtin, cert-manager, or secret for a kubernetes.io/tls Secret of your own.
  source: builtin
  secretName: portkeeper-tls
  # For source: secret, the CA in PEM.
  caBundle: ""
  # A CA in PEM. Callers must then present a client certificate that it signed.
  clientCA: ""

policyReports: false

# Include the Namespace, as install.yaml does. With Helm, use --create-namespace.
createNamespace: false

resources:
  requests: {cpu: 20m, memory: 48Mi}
  limits: {memory: 256Mi}

serviceMonitor:
  enabled: false
  labels: {}

alerts:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # The API servers' addresses as pods see them. Required when enabled.
  apiServerCIDRs: []
  # Who may read the metrics, as NetworkPolicy peers. Anyone if empty.
  metricsFrom: []

extraArgs: []
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
