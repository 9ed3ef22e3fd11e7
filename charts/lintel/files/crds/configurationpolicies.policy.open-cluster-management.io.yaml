# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: configurationpolicies.policy.open-cluster-management.io
spec:
  group: policy.open-cluster-management.io
  names:
    kind: ConfigurationPolicy
    plural: configurationpolicies
    singular: configurationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.compliant
      name: Compliance state
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              customMessage:
                properties:
                  compliant:
                    type: string
                  noncompliant:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              evaluationInterval:
                properties:
                  compliant:
                    type: string
                  noncompliant:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              namespaceSelector:
                properties:
                  exclude:
                    items:
                      type: string
                    type: array
                  include:
                    items:
                      type: string
                    type: array
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                  terminatingInclusion:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              object-templates:
                items:
                  properties:
                    complianceType:
                      type: string
                    metadataComplianceType:
                      type: string
                    objectDefinition:
                      x-kubernetes-preserve-unknown-fields: true
                    objectSelector:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    recordDiff:
                      type: string
                    recreateOption:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              object-templates-raw:
                type: string
              pruneObjectBehavior:
                type: string
              remediationAction:
                default: inform
                type: string
              severity:
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
