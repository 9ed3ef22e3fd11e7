# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: deletingpolicies.policies.kyverno.io
spec:
  group: policies.kyverno.io
  names:
    categories:
    - kyverno
    kind: DeletingPolicy
    plural: deletingpolicies
    shortNames:
    - dpol
    singular: deletingpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastExecutionTime
      name: Last Run
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Deletes objects in the whole cluster that CEL selects, on a schedule.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              conditions:
                description: CEL conditions that must all be true for an object to
                  be deleted. Without any, every match is deleted.
                items:
                  properties:
                    expression:
                      description: A CEL expression that gives a bool.
                      type: string
                    name:
                      description: A name for the condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deletionPropagationPolicy:
                description: What happens to dependents. Foreground, Background or
                  Orphan; by default, as the kind has it.
                type: string
              matchConstraints:
                description: Which resources the policy is for.
                properties:
                  excludeResourceRules:
                    description: Rules of which none may match.
                    items:
                      properties:
                        apiGroups:
                          description: API groups. "" is the core group, and * is
                            all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: Versions, or * for all.
                          items:
                            type: string
                          type: array
                        operations:
                          description: Any of CREATE, UPDATE, DELETE and CONNECT,
                            or * for all.
                          items:
                            type: string
                          type: array
                        resourceNames:
                          description: If set, only the objects of these names.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names with an optional /subresource,
                            or * for all.
                          items:
                            type: string
                          type: array
                        scope:
                          description: Cluster, Namespaced, or * (the default) for
                            both.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    description: Equivalent (the default) also matches a request for
                      another version of the resource. Exact does not.
                    type: string
                  namespaceSelector:
                    description: Selects by the labels of the object's namespace.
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
                        description: Labels that must all be present, with these values.
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  objectSelector:
                    description: Selects by the object's own labels.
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
                        description: Labels that must all be present, with these values.
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resourceRules:
                    description: Rules of which at least one must match.
                    items:
                      properties:
                        apiGroups:
                          description: API groups. "" is the core group, and * is
                            all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: Versions, or * for all.
                          items:
                            type: string
                          type: array
                        operations:
                          description: Any of CREATE, UPDATE, DELETE and CONNECT,
                            or * for all.
                          items:
                            type: string
                          type: array
                        resourceNames:
                          description: If set, only the objects of these names.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names with an optional /subresource,
                            or * for all.
                          items:
                            type: string
                          type: array
                        scope:
                          description: Cluster, Namespaced, or * (the default) for
                            both.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              schedule:
                description: When to delete, as five cron fields in UTC, such as "0
                  3 * * *".
                type: string
              variables:
                description: Named values, each computed when an expression first
                  reads variables.NAME.
                items:
                  properties:
                    expression:
                      description: A CEL expression, which may read the variables
                        before it.
                      type: string
                    name:
                      description: The name of the variable.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              lastExecutionTime:
                description: When the last run without errors started.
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
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastExecutionTime
      name: Last Run
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Deletes objects in the whole cluster that CEL selects, on a schedule.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              conditions:
                description: CEL conditions that must all be true for an object to
                  be deleted. Without any, every match is deleted.
                items:
                  properties:
                    expression:
                      description: A CEL expression that gives a bool.
                      type: string
                    name:
                      description: A name for the condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deletionPropagationPolicy:
                description: What happens to dependents. Foreground, Background or
                  Orphan; by default, as the kind has it.
                type: string
              matchConstraints:
                description: Which resources the policy is for.
                properties:
                  excludeResourceRules:
                    description: Rules of which none may match.
                    items:
                      properties:
                        apiGroups:
                          description: API groups. "" is the core group, and * is
                            all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: Versions, or * for all.
                          items:
                            type: string
                          type: array
                        operations:
                          description: Any of CREATE, UPDATE, DELETE and CONNECT,
                            or * for all.
                          items:
                            type: string
                          type: array
                        resourceNames:
                          description: If set, only the objects of these names.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names with an optional /subresource,
                            or * for all.
                          items:
                            type: string
                          type: array
                        scope:
                          description: Cluster, Namespaced, or * (the default) for
                            both.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    description: Equivalent (the default) also matches a request for
                      another version of the resource. Exact does not.
                    type: string
                  namespaceSelector:
                    description: Selects by the labels of the object's namespace.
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
                        description: Labels that must all be present, with these values.
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  objectSelector:
                    description: Selects by the object's own labels.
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
                        description: Labels that must all be present, with these values.
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resourceRules:
                    description: Rules of which at least one must match.
                    items:
                      properties:
                        apiGroups:
                          description: API groups. "" is the core group, and * is
                            all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: Versions, or * for all.
                          items:
                            type: string
                          type: array
                        operations:
                          description: Any of CREATE, UPDATE, DELETE and CONNECT,
                            or * for all.
                          items:
                            type: string
                          type: array
                        resourceNames:
                          description: If set, only the objects of these names.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names with an optional /subresource,
                            or * for all.
                          items:
                            type: string
                          type: array
                        scope:
                          description: Cluster, Namespaced, or * (the default) for
                            both.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              schedule:
                description: When to delete, as five cron fields in UTC, such as "0
                  3 * * *".
                type: string
              variables:
                description: Named values, each computed when an expression first
                  reads variables.NAME.
                items:
                  properties:
                    expression:
                      description: A CEL expression, which may read the variables
                        before it.
                      type: string
                    name:
                      description: The name of the variable.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              lastExecutionTime:
                description: When the last run without errors started.
                type: string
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
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastExecutionTime
      name: Last Run
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Deletes objects in the whole cluster that CEL selects, on a schedule.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              conditions:
                description: CEL conditions that must all be true for an object to
                  be deleted. Without any, every match is deleted.
                items:
                  properties:
                    expression:
                      description: A CEL expression that gives a bool.
                      type: string
                    name:
                      description: A name for the condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deletionPropagationPolicy:
                description: What happens to dependents. Foreground, Background or
                  Orphan; by default, as the kind has it.
                type: string
              matchConstraints:
                description: Which resources the policy is for.
                properties:
                  excludeResourceRules:
                    description: Rules of which none may match.
                    items:
                      properties:
                        apiGroups:
                          description: API groups. "" is the core group, and * is
                            all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: Versions, or * for all.
                          items:
                            type: string
                          type: array
                        operations:
                          description: Any of CREATE, UPDATE, DELETE and CONNECT,
                            or * for all.
                          items:
                            type: string
                          type: array
                        resourceNames:
                          description: If set, only the objects of these names.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names with an optional /subresource,
                            or * for all.
                          items:
                            type: string
                          type: array
                        scope:
                          description: Cluster, Namespaced, or * (the default) for
                            both.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    description: Equivalent (the default) also matches a request for
                      another version of the resource. Exact does not.
                    type: string
                  namespaceSelector:
                    description: Selects by the labels of the object's namespace.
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
                        description: Labels that must all be present, with these values.
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  objectSelector:
                    description: Selects by the object's own labels.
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
                        description: Labels that must all be present, with these values.
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resourceRules:
                    description: Rules of which at least one must match.
                    items:
                      properties:
                        apiGroups:
                          description: API groups. "" is the core group, and * is
                            all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: Versions, or * for all.
                          items:
                            type: string
                          type: array
                        operations:
                          description: Any of CREATE, UPDATE, DELETE and CONNECT,
                            or * for all.
                          items:
                            type: string
                          type: array
                        resourceNames:
                          description: If set, only the objects of these names.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names with an optional /subresource,
                            or * for all.
                          items:
                            type: string
                          type: array
                        scope:
                          description: Cluster, Namespaced, or * (the default) for
                            both.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              schedule:
                description: When to delete, as five cron fields in UTC, such as "0
                  3 * * *".
                type: string
              variables:
                description: Named values, each computed when an expression first
                  reads variables.NAME.
                items:
                  properties:
                    expression:
                      description: A CEL expression, which may read the variables
                        before it.
                      type: string
                    name:
                      description: The name of the variable.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              lastExecutionTime:
                description: When the last run without errors started.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
