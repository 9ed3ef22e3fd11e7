# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: finalizerpolicies.lintel.dev
spec:
  group: lintel.dev
  names:
    kind: FinalizerPolicy
    plural: finalizerpolicies
    shortNames:
    - finpol
    singular: finalizerpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.remediationAction
      name: Action
      type: string
    - jsonPath: .status.conditions[?(@.type == "Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.orphanedCount
      name: Orphaned
      type: integer
    - jsonPath: .status.removedCount
      name: Removed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              finalizerPrefix:
                type: string
              markAnnotation:
                type: string
              owner:
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  nameAfter:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              remediationAction:
                type: string
              resource:
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
