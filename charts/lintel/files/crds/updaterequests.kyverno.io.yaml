# Made by src/crds. Do not edit.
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
      type: string
    - jsonPath: .spec.requestType
      name: RuleType
      type: string
    - jsonPath: .spec.resource.kind
      name: ResourceKind
      type: string
    - jsonPath: .spec.resource.name
      name: ResourceName
      type: string
    - jsonPath: .spec.resource.namespace
      name: ResourceNamespace
      type: string
    - jsonPath: .status.state
      name: status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v2
    schema:
      openAPIV3Schema:
        description: Pending work of a generate or mutate-existing rule. lintel creates
          it, and deletes it when it is done.
        properties:
          spec:
            description: The policy to run, and the request that triggered it.
            properties:
              context:
                description: The requester and the admission request, without the
                  data of a Secret.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              deleteDownstream:
                description: Whether the trigger's generated objects are to be deleted.
                type: boolean
              policy:
                description: The policy, as name or namespace/name.
                type: string
              requestType:
                description: The type of work, such as generate or mutate.
                type: string
              resource:
                description: The trigger.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              rule:
                description: The first of the rules in ruleContext.
                type: string
              ruleContext:
                description: The rules to run, each with its trigger.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              state: Pending
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              state:
                description: Pending, until lintel deletes the finished request.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
