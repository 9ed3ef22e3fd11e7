# In production, the ConfigMap `features` turns the debug endpoints off. In a test, each object template is a
# rule named object-template-INDEX.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: no-debug-in-production
spec:
  remediationAction: inform
  namespaceSelector:
    include: [prod-*]
  object-templates:
    - complianceType: musthave
      objectDefinition:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: features
        data:
          debugEndpoints: "off"
