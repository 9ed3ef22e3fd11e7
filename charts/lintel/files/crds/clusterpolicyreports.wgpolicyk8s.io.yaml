# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: clusterpolicyreports.wgpolicyk8s.io
spec:
  group: wgpolicyk8s.io
  names:
    kind: ClusterPolicyReport
    plural: clusterpolicyreports
    shortNames:
    - cpolr
    singular: clusterpolicyreport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .scope.kind
      name: Kind
      type: string
    - jsonPath: .scope.name
      name: Name
      type: string
    - jsonPath: .summary.pass
      name: Pass
      type: integer
    - jsonPath: .summary.fail
      name: Fail
      type: integer
    - jsonPath: .summary.warn
      name: Warn
      type: integer
    - jsonPath: .summary.error
      name: Error
      type: integer
    - jsonPath: .summary.skip
      name: Skip
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: The results of policies for one cluster-scoped object.
        properties:
          results:
            description: One result for each policy and rule.
            items:
              properties:
                category:
                  description: The policy's annotation policies.kyverno.io/category.
                  type: string
                message:
                  description: The reason for the result.
                  type: string
                policy:
                  description: The policy, as name or namespace/name.
                  type: string
                properties:
                  description: Further facts, such as the exceptions that applied.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                result:
                  description: pass, fail, warn, error or skip.
                  type: string
                rule:
                  description: The rule. It is empty for a policy without named rules.
                  type: string
                scored:
                  description: If false, a failure of the policy counts as warn.
                  type: boolean
                severity:
                  description: The policy's annotation policies.kyverno.io/severity.
                  type: string
                source:
                  description: The family of the policy, such as kyverno or KyvernoValidatingPolicy.
                  type: string
                timestamp:
                  description: When the result was first seen, in seconds since 1970.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              type: object
              x-kubernetes-preserve-unknown-fields: true
            type: array
          scope:
            description: The object that the results are about.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          summary:
            description: How many results there are of each sort.
            properties:
              error:
                description: Rules that could not be evaluated.
                type: integer
              fail:
                description: Rules that it violates.
                type: integer
              pass:
                description: Rules that the object complies with.
                type: integer
              skip:
                description: Rules that a precondition or an exception skipped.
                type: integer
              warn:
                description: Violations of policies that are not scored.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
