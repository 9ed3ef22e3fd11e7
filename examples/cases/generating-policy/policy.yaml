# Gives each Deployment with several replicas a PodDisruptionBudget for its Pods. dyn() lets one CEL map hold
# values of different types.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: disruption-budgets
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments]
  matchConditions:
    - name: is-replicated
      expression: object.spec.?replicas.orValue(1) > 1
  generate:
    - expression: >-
        generator.Apply(object.metadata.namespace, [{
          'apiVersion': dyn('policy/v1'),
          'kind': dyn('PodDisruptionBudget'),
          'metadata': dyn({'name': object.metadata.name}),
          'spec': dyn({'maxUnavailable': dyn(1), 'selector': dyn(object.spec.selector)})
        }])
