image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: lintel
  # A tag, or TAG@sha256:DIGEST. Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# They outlive an uninstall, and are annotated so that Argo CD and Flux never prune them. Helm leaves one that something
# else has installed, such as Kyverno, as it is. A shadow installs none.
crds:
  install: true

# Every replica admits. One of them, the holder of a Lease, reconciles.
replicas: 2

# There is no CPU limit: throttling a webhook slows every write in the cluster. The memory request covers 50,000 objects
# in 5,000 namespaces. For more, see docs/performance.md.
resources:
  requests: {cpu: 50m, memory: 160Mi}
  limits: {memory: 512Mi}

# error, warn, info or debug.
logLevel: info
# The size of the pool that does all background work.
workers: 8
# How long a Pod goes on answering after SIGTERM, while the Service stops sending it requests.
shutdownDelaySeconds: 5

# Keep the exact text of Kyverno's denials, and its label on the webhook configurations. See values-kyverno.yaml.
inKyvernosPlace: false

# Run beside a live Kyverno: evaluate real requests, allow them all, and only log and count what lintel would do.
shadow: false

# The settings ConfigMap, with Kyverno's names. Changes take effect without a restart.
config:
  # With false, the ConfigMap that is there is left as it is, and the values below are not used.
  create: true
  # [kind,namespace,name] of requests that no policy sees. The release's own objects are always among them.
  resourceFilters:
    - "[*/*,kube-system,*]"
    - "[*/*,kube-public,*]"
    - "[*/*,kube-node-lease,*]"
    - "[Event,*,*]"
    - "[Node,*,*]"
    - "[Node/?*,*,*]"
    - "[APIService,*,*]"
    - "[APIService/?*,*,*]"
    - "[TokenReview,*,*]"
    - "[SubjectAccessReview,*,*]"
    - "[SelfSubjectAccessReview,*,*]"
    - "[SelfSubjectReview,*,*]"
    - "[Binding,*,*]"
    - "[Pod/binding,*,*]"
    - "[ReplicaSet,*,*]"
    - "[ReplicaSet/?*,*,*]"
  # Filters to add to that list, and to take from it.
  resourceFiltersInclude: []
  resourceFiltersExclude: []
  # Namespaces to add a filter for, and namespaces whose filters are taken from the list.
  resourceFiltersIncludeNamespaces: []
  resourceFiltersExcludeNamespaces: []
  # Requesters that no policy sees. Wildcards work, and "!name" brings one back.
  excludeGroups: ["system:nodes"]
  excludeUsernames: []
  excludeRoles: []
  excludeClusterRoles: []
  # namespaceSelector and objectSelector of the webhooks. The release's namespace is always left out too.
  webhooks:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  # CEL conditions that the API server checks before it calls: a list of {name, expression}.
  matchConditions: []
  # For the webhook configurations. This one stops AKS from editing their selectors.
  webhookAnnotations: {admissions.enforcer/disabled: "true"}
  webhookLabels: {}
  # The registry of images that name none, in the `images` variable. Empty means the one that runtimes assume.
  defaultRegistry: ""
  enableDefaultRegistryMutation: true
  # Record PolicyApplied events. They must also be taken out of features.omitEvents.
  generateSuccessEvents: false
  # With commas, the only actions that get one, such as "Resource Mutated,Resource Generated". Empty means all.
  successEventActions: ""
  # The most UpdateRequests that are stored for one cluster-wide policy, or for all the policies of one namespace.
  # Past it, lintel lists the triggers again instead.
  updateRequestThreshold: 1000
  # Have every policy note its mutations on the objects, as lintel.dev/record-mutations does for one. See rbac.tidiable.
  recordMutations: false

# The ConfigMap that filters metrics, with Kyverno's names. It is made only if something here is set.
metricsConfig:
  create: true
  # Exact names of the only namespaces to count, and of those not to count.
  namespaces: {include: [], exclude: []}
  # How often the counts of policies and reviews start again, such as 24h. Empty means never.
  metricsRefreshInterval: ""
  # The buckets of histograms, in seconds.
  bucketBoundaries: []
  # By the name of a metric: {enabled, disabledLabelDimensions, bucketBoundaries}.
  metricsExposure: {}

admissionController:
  metering:
    # Serve metrics and probes over HTTPS, with the webhook's certificate.
    secure: false
  # Send a trace of each admission request to an OpenTelemetry collector, as OTLP over gRPC.
  tracing:
    enabled: false
    address: ""
    port: 4317
    # A Secret with the collector's CA in ca.pem or ca.crt. Empty means no TLS.
    creds: ""

# The ServiceAccount token that a cluster-wide policy's `apiCall.service` sends, unless it has its own Authorization
# header. The API server must reject this audience. Empty sends none.
apiCallToken:
  audience: kyverno-svc.kyverno.io
  expirationSeconds: 3600

# Pull Secrets in the release's namespace, for cluster policies that name no credentials of their own.
existingImagePullSecrets: []

# These have Kyverno's names too.
features:
  policyExceptions:
    enabled: false
    # The namespace whose PolicyExceptions count, or "*". Whoever can write there can lift any rule.
    namespace: ""
    # Let each exception lift rules only in its own namespace.
    confine: false
  # Treat every policy as failurePolicy: Ignore.
  forceFailurePolicyIgnore:
    enabled: false
  # Keep Nodes and CertificateSigningRequests from the webhooks that fail closed, so that nodes can join while lintel
  # is down.
  excludeBootstrapResources:
    enabled: false
  globalContext:
    # How long a call to a service may take. 0 leaves only the deadline of its request.
    apiCallTimeout: 30s
  # Let only lintel change or delete what it generated.
  protectManagedResources:
    enabled: false
  omitEvents:
    eventTypes: [PolicyApplied, PolicySkipped]
  # Write reports at all, and at most this many a second from each replica.
  policyReports:
    enabled: true
    writesPerSecond: 50
  # Also report what only a request could tell: mutations, generated objects and policies with background: false.
  admissionReports:
    enabled: true
  backgroundScan:
    enabled: true
    backgroundScanInterval: 1h
    # Scan also what config.resourceFilters keep from admission.
    skipResourceFilters: true
  # Delete objects when their cleanup.kyverno.io/ttl label says so.
  ttlController:
    enabled: true
  registryClient:
    # Use plain HTTP for any registry that offers no TLS, and not only for private addresses.
    allowInsecure: false
    # The logins to try after existingImagePullSecrets. A cloud's identity comes from serviceAccount.annotations,
    # podLabels or extraEnv.
    credentialHelpers: [default, google, amazon, azure, github]
    # A ConfigMap with the PEM of private CAs, which lintel then trusts beside the public ones. It is read once.
    caBundle: {configMap: "", key: ca.crt}
  # Remember the images that have been verified.
  imageVerifyCache:
    enabled: true
    maxSize: 1000
    ttl: 60m
  # Take the trusted root from the TUF repository of a private Sigstore.
  tuf:
    enabled: false
    mirror: ""
    # Its root.json: either a URL or the path of a mounted file, or the content, as it is or in base64.
    root: ""
    rootRaw: ""

# Write reports of openreports.io, not of wgpolicyk8s.io.
openreports:
  enabled: false

configurationPolicies:
  # Where they count, or ["*"]. Whoever can write there acts with lintel's permissions. Empty means the release's namespace.
  namespaces: []
  # For a policy without the annotation lintel.dev/admission: "off", warn or enforce.
  admission: warn
  # A Secret whose key `kubeconfig` names the cluster that holds the policies' objects. Empty means this one.
  targetKubeconfigSecret: ""
  # Functions that templates may not call.
  templateFunctionDenylist: []

# A Job that runs `lintel uninstall` first, so that no ConfigurationPolicy is left with a finalizer.
uninstallHook:
  enabled: true

# Where `apiCall.service` and CEL's `http` may go. Loopback and cloud metadata addresses are blocked unless they are
# allowed here.
serviceCalls:
  # CIDRs. If there are any, nothing else can be reached.
  allow: []
  block: []
  # Let namespaced policies make such calls.
  fromPolicies: false
  # For `http` alone: the only URL prefixes to call, and the CIDRs and host names to block instead of the defaults.
  httpAllowlist: []
  httpBlocklist: []

# By default lintel keeps a CA and a certificate of its own in a Secret, and renews both.
certificates:
  # A Secret that you keep current instead: tls.crt for RELEASE-svc.NAMESPACE.svc, tls.key and ca.crt.
  secretName: ""
  certManager:
    enabled: false
    # {name, kind, group} of an issuer that fills in ca.crt. Empty makes a CA for this release.
    issuerRef: {}

serviceAccount:
  # Empty means the release's name.
  name: ""
  # For a cloud identity, such as eks.amazonaws.com/role-arn, iam.gke.io/gcp-service-account or
  # azure.workload.identity/client-id. Azure's also needs the Pod label azure.workload.identity/use: "true".
  annotations: {}

# Further permissions come from ClusterRoles with a label such as rbac.kyverno.io/aggregate-to-background-controller: "true".
rbac:
  # Bind the built-in `view` role, for lookups. It reads no Secrets.
  view: true
  # Let lintel read the pull Secrets and keys of every namespace, and not only of its own. RBAC cannot tell them from
  # other Secrets, so whoever writes a cluster policy can then read any Secret by its name.
  readImagePullSecrets: false
  # What generate and mutate-existing rules and ConfigurationPolicies may write. These are Kyverno's defaults.
  writable:
    - {apiGroups: [""], resources: [configmaps, limitranges, resourcequotas]}
    - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses, networkpolicies]}
    - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles]}
    - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates]}
  # What cleanup policies and the ttl label may delete besides. A list of {apiGroups, resources}, as above.
  deletable: []
  # What lintel may read and patch besides, to take off a finalizer or a deleted policy's annotation.
  tidiable: []
  # Let holders of the built-in `admin` role manage the Policies of their namespace, and holders of `view` read them.
  userRoles: true

# For control planes that cannot reach the Pod network. The two ports must then be free on each node.
hostNetwork: false
# Every address of IPv4 and, where the node has it, of IPv6.
listenAddress: "[::]"
ports:
  webhook: 9443
  metrics: 8000
service:
  port: 443
  metricsPort: 8000

priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
# Empty spreads the replicas over nodes and zones where it can.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
# For --client-ca or --cert-dir, say.
extraArgs: []
# For HTTPS_PROXY, NO_PROXY, GITHUB_TOKEN or VAULT_ADDR, say: a list of {name, value} or {name, valueFrom}.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # Peers that may reach each port. Empty means any.
  webhookFrom: []
  metricsFrom: []

# These two need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
