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
        description: Removes a finalizer once the owner that it names is gone.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              finalizerPrefix:
                description: Only finalizers that start with this are considered.
                type: string
              markAnnotation:
                description: If set, each object is swept once and gets this annotation.
                  Otherwise the sweep follows owners as they go.
                type: string
              owner:
                description: The objects that the finalizers name. A namespaced one
                  is sought in the namespace of the finalizer's object.
                properties:
                  apiVersion:
                    description: Their group and version.
                    type: string
                  kind:
                    description: Their kind.
                    type: string
                  nameAfter:
                    description: The text in a finalizer that the owner's name follows.
                      By default, the name follows the prefix.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              remediationAction:
                description: inform (the default) only reports. enforce removes the
                  finalizers.
                type: string
              resource:
                description: The objects that have the finalizers.
                properties:
                  apiVersion:
                    description: Their group and version.
                    type: string
                  kind:
                    description: Their kind.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              conditions:
                description: Whether the policy is in force, in the condition Ready.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The metadata.generation of the policy that this
                        describes.
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              observedGeneration:
                description: The metadata.generation of the policy that this describes.
                type: integer
              orphanedCount:
                description: How many objects have a finalizer whose owner is gone.
                type: integer
              removed:
                description: The latest 100 removals.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              removedCount:
                description: How many finalizers have been removed.
                type: integer
              wouldRemove:
                description: Up to 100 of those objects, with their finalizers.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
