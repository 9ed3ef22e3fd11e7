# Gives each Namespace a ResourceQuota, whose size an annotation may set. (( )) holds a CEL expression.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: pod-quotas
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces]
  generate:
    - template:
        interpolate: cel
        value: |
          apiVersion: v1
          kind: ResourceQuota
          metadata:
            name: (( object.metadata.name ))-pods
            namespace: (( object.metadata.name ))
          spec:
            hard:
              pods: (( object.metadata.?annotations.pods.orValue('20') ))
