# Keeps the log level of every team's settings at info, within the very request that would change it.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: log-level
  annotations:
    lintel.dev/admission: enforce
spec:
  remediationAction: enforce
  namespaceSelector:
    include: [team-*]
  object-templates:
    - complianceType: musthave
      objectSelector:
        matchLabels:
          role: settings
      objectDefinition:
        apiVersion: v1
        kind: ConfigMap
        data:
          logLevel: info
