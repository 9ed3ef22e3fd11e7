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
        description: Says which objects must and must not exist, and reports or repairs
          what differs.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              customMessage:
                description: Go templates for the compliance message.
                properties:
                  compliant:
                    description: The message while the policy is compliant.
                    type: string
                  noncompliant:
                    description: The message while it is not.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              evaluationInterval:
                description: Evaluation at intervals, in place of watches.
                properties:
                  compliant:
                    description: The interval while the policy is compliant. A duration,
                      watch (the default) or never.
                    type: string
                  noncompliant:
                    description: The interval while it is not. A duration, watch (the
                      default) or never.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              namespaceSelector:
                description: The namespaces for templates of a namespaced kind that
                  name none.
                properties:
                  exclude:
                    description: Names with wildcards, of which none may match.
                    items:
                      type: string
                    type: array
                  include:
                    description: Names with wildcards, of which one must match.
                    items:
                      type: string
                    type: array
                  matchExpressions:
                    description: Requirements on labels, which must all hold.
                    items:
                      properties:
                        key:
                          description: The key of the label.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present, with these values.
                    type: object
                  terminatingInclusion:
                    description: Whether namespaces that are being deleted count.
                      IfMatch, Never, or Default for the operator's choice.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              object-templates:
                description: The objects that must or must not exist. Their strings
                  may have Go templates.
                items:
                  properties:
                    complianceType:
                      description: musthave needs these fields, mustonlyhave exactly
                        these fields, and mustnothave no such object.
                      type: string
                    metadataComplianceType:
                      description: musthave or mustonlyhave, for labels and annotations
                        alone.
                      type: string
                    objectDefinition:
                      description: The object, or the part of it that matters.
                      x-kubernetes-preserve-unknown-fields: true
                    objectSelector:
                      description: For a definition without a name, selects the objects
                        that must each comply.
                      properties:
                        matchExpressions:
                          description: Requirements on labels, which must all hold.
                          items:
                            properties:
                              key:
                                description: The key of the label.
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                type: string
                              values:
                                description: The values for In and NotIn.
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be present, with these
                            values.
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    recordDiff:
                      description: Where differences are recorded. InStatus, Log or
                        None. By default, secret values are hidden.
                      type: string
                    recreateOption:
                      description: Whether enforce may delete and recreate an object.
                        None (the default), IfRequired or Always.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              object-templates-raw:
                description: A Go template whose output is the YAML of object-templates.
                  Set only one of the two.
                type: string
              pruneObjectBehavior:
                description: What enforce deletes once it is no longer wanted. None
                  (the default), DeleteIfCreated or DeleteAll.
                type: string
              remediationAction:
                default: inform
                description: inform (the default) only reports. enforce also creates,
                  changes and deletes objects.
                type: string
              severity:
                description: How much a violation matters, such as low or critical.
                  It is only reported.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              compliancyDetails:
                description: The state and the message of each template.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              compliant:
                description: Compliant, NonCompliant or Terminating.
                type: string
              history:
                description: The latest compliance messages.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              lastEvaluated:
                description: When the policy was last evaluated with a new result.
                type: string
              lastEvaluatedGeneration:
                description: The metadata.generation of the policy at that time.
                type: integer
              relatedObjects:
                description: The objects that were evaluated, each with its result.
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
