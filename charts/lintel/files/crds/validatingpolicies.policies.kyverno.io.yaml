# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: validatingpolicies.policies.kyverno.io
spec:
  group: policies.kyverno.io
  names:
    categories:
    - kyverno
    kind: ValidatingPolicy
    plural: validatingpolicies
    shortNames:
    - vpol
    singular: validatingpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditionStatus.ready
      name: Ready
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              auditAnnotations:
                items:
                  properties:
                    key:
                      type: string
                    valueExpression:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              autogen:
                properties:
                  podControllers:
                    properties:
                      controllers:
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  validatingAdmissionPolicy:
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              evaluation:
                properties:
                  admission:
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  background:
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mode:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failurePolicy:
                type: string
              matchConditions:
                items:
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchConstraints:
                properties:
                  excludeResourceRules:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        apiVersions:
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            type: string
                          type: array
                        resourceNames:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        scope:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    type: string
                  namespaceSelector:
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
                  resourceRules:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        apiVersions:
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            type: string
                          type: array
                        resourceNames:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        scope:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              validationActions:
                items:
                  enum:
                  - Deny
                  - Audit
                  - Warn
                  type: string
                type: array
              validations:
                items:
                  properties:
                    expression:
                      type: string
                    message:
                      type: string
                    messageExpression:
                      type: string
                    reason:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              variables:
                items:
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              webhookConfiguration:
                properties:
                  timeoutSeconds:
                    type: integer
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
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditionStatus.ready
      name: Ready
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              auditAnnotations:
                items:
                  properties:
                    key:
                      type: string
                    valueExpression:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              autogen:
                properties:
                  podControllers:
                    properties:
                      controllers:
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  validatingAdmissionPolicy:
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              evaluation:
                properties:
                  admission:
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  background:
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mode:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failurePolicy:
                type: string
              matchConditions:
                items:
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchConstraints:
                properties:
                  excludeResourceRules:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        apiVersions:
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            type: string
                          type: array
                        resourceNames:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        scope:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    type: string
                  namespaceSelector:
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
                  resourceRules:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        apiVersions:
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            type: string
                          type: array
                        resourceNames:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        scope:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              validationActions:
                items:
                  enum:
                  - Deny
                  - Audit
                  - Warn
                  type: string
                type: array
              validations:
                items:
                  properties:
                    expression:
                      type: string
                    message:
                      type: string
                    messageExpression:
                      type: string
                    reason:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              variables:
                items:
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              webhookConfiguration:
                properties:
                  timeoutSeconds:
                    type: integer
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
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditionStatus.ready
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              auditAnnotations:
                items:
                  properties:
                    key:
                      type: string
                    valueExpression:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              autogen:
                properties:
                  podControllers:
                    properties:
                      controllers:
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  validatingAdmissionPolicy:
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              evaluation:
                properties:
                  admission:
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  background:
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mode:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failurePolicy:
                type: string
              matchConditions:
                items:
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchConstraints:
                properties:
                  excludeResourceRules:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        apiVersions:
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            type: string
                          type: array
                        resourceNames:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        scope:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    type: string
                  namespaceSelector:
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
                  resourceRules:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        apiVersions:
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            type: string
                          type: array
                        resourceNames:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        scope:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              validationActions:
                items:
                  enum:
                  - Deny
                  - Audit
                  - Warn
                  type: string
                type: array
              validations:
                items:
                  properties:
                    expression:
                      type: string
                    message:
                      type: string
                    messageExpression:
                      type: string
                    reason:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              variables:
                items:
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              webhookConfiguration:
                properties:
                  timeoutSeconds:
                    type: integer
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
    storage: false
    subresources:
      status: {}
