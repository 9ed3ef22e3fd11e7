# Made by src/cluster/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: updaterequests.kyverno.io
spec:
  group: kyverno.io
  names:
    categories:
    - kyverno
    kind: UpdateRequest
    plural: updaterequests
    shortNames:
    - ur
    singular: updaterequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policy
      name: Policy
      priority: 0
      type: string
    - jsonPath: .spec.requestType
      name: RuleType
      priority: 0
      type: string
    - jsonPath: .spec.resource.kind
      name: ResourceKind
      priority: 0
      type: string
    - jsonPath: .spec.resource.name
      name: ResourceName
      priority: 0
      type: string
    - jsonPath: .spec.resource.namespace
      name: ResourceNamespace
      priority: 0
      type: string
    - jsonPath: .status.state
      name: status
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v2
    schema:
      openAPIV3Schema:
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              state: Pending
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
