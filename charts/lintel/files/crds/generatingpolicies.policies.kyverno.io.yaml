# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: generatingpolicies.policies.kyverno.io
spec:
  group: policies.kyverno.io
  names:
    categories:
    - kyverno
    kind: GeneratingPolicy
    plural: generatingpolicies
    shortNames:
    - gpol
    singular: generatingpolicy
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
        description: Creates objects in the whole cluster with CEL, when a trigger
          is admitted.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              auditAnnotations:
                description: Values that are added to the properties of each result
                  in reports.
                items:
                  properties:
                    key:
                      description: The name of the property.
                      type: string
                    valueExpression:
                      description: A CEL expression that gives a string. An empty
                        one is left out.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              evaluation:
                description: When and how the policy is evaluated.
                properties:
                  admission:
                    description: Evaluation for admission requests.
                    properties:
                      enabled:
                        description: Whether requests are evaluated. The default is
                          true.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  generateExisting:
                    description: Runs for the triggers that exist already.
                    properties:
                      enabled:
                        description: Whether they are run when the policy is created
                          or changed.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  orphanDownstreamOnPolicyDelete:
                    description: What happens to synchronized objects when the policy
                      is deleted.
                    properties:
                      enabled:
                        description: Whether they are kept. Copies of other objects
                          always are.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  skipBackgroundRequests:
                    description: Whether the policy passes over what lintel writes
                      for generate and mutate-existing rules. The default is true.
                    type: boolean
                  synchronize:
                    description: Keeping generated objects in step with their trigger
                      and their source.
                    properties:
                      enabled:
                        description: Whether generated objects are restored, follow
                          their source, and are deleted with their trigger.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              generate:
                description: What to generate. Each entry has an expression or a template.
                items:
                  properties:
                    expression:
                      description: A CEL expression that calls generator.apply.
                      type: string
                    template:
                      description: Objects as YAML text.
                      properties:
                        interpolate:
                          description: With cel, each (( EXPRESSION )) in a value
                            is evaluated. The default is none.
                          type: string
                        value:
                          description: One or more YAML documents. Each goes to the
                            namespace that it names.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchConditions:
                description: CEL conditions that must all be true for the policy to
                  apply.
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
              useServerSideApply:
                description: Whether generated objects are written by server-side
                  apply, which keeps the fields of other writers.
                type: boolean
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
              webhookConfiguration:
                description: How the API server calls lintel for this policy.
                properties:
                  timeoutSeconds:
                    description: How long the API server waits for lintel, from 1
                      to 30. The default is 10.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - generate
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              conditionStatus:
                description: Whether the policy is in force.
                properties:
                  conditions:
                    description: WebhookConfigured and RBACPermissionsGranted.
                    items:
                      properties:
                        lastTransitionTime:
                          description: When the condition's status last changed.
                          type: string
                        message:
                          description: The cause, for people.
                          type: string
                        observedGeneration:
                          description: The metadata.generation of the policy that
                            this describes.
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
                  message:
                    description: The message of the first condition that is not.
                    type: string
                  ready:
                    description: Whether all conditions are True.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
        description: Creates objects in the whole cluster with CEL, when a trigger
          is admitted.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              auditAnnotations:
                description: Values that are added to the properties of each result
                  in reports.
                items:
                  properties:
                    key:
                      description: The name of the property.
                      type: string
                    valueExpression:
                      description: A CEL expression that gives a string. An empty
                        one is left out.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              evaluation:
                description: When and how the policy is evaluated.
                properties:
                  admission:
                    description: Evaluation for admission requests.
                    properties:
                      enabled:
                        description: Whether requests are evaluated. The default is
                          true.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  generateExisting:
                    description: Runs for the triggers that exist already.
                    properties:
                      enabled:
                        description: Whether they are run when the policy is created
                          or changed.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  orphanDownstreamOnPolicyDelete:
                    description: What happens to synchronized objects when the policy
                      is deleted.
                    properties:
                      enabled:
                        description: Whether they are kept. Copies of other objects
                          always are.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  skipBackgroundRequests:
                    description: Whether the policy passes over what lintel writes
                      for generate and mutate-existing rules. The default is true.
                    type: boolean
                  synchronize:
                    description: Keeping generated objects in step with their trigger
                      and their source.
                    properties:
                      enabled:
                        description: Whether generated objects are restored, follow
                          their source, and are deleted with their trigger.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              generate:
                description: What to generate. Each entry has an expression or a template.
                items:
                  properties:
                    expression:
                      description: A CEL expression that calls generator.apply.
                      type: string
                    template:
                      description: Objects as YAML text.
                      properties:
                        interpolate:
                          description: With cel, each (( EXPRESSION )) in a value
                            is evaluated. The default is none.
                          type: string
                        value:
                          description: One or more YAML documents. Each goes to the
                            namespace that it names.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchConditions:
                description: CEL conditions that must all be true for the policy to
                  apply.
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
              useServerSideApply:
                description: Whether generated objects are written by server-side
                  apply, which keeps the fields of other writers.
                type: boolean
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
              webhookConfiguration:
                description: How the API server calls lintel for this policy.
                properties:
                  timeoutSeconds:
                    description: How long the API server waits for lintel, from 1
                      to 30. The default is 10.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - generate
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              conditionStatus:
                description: Whether the policy is in force.
                properties:
                  conditions:
                    description: WebhookConfigured and RBACPermissionsGranted.
                    items:
                      properties:
                        lastTransitionTime:
                          description: When the condition's status last changed.
                          type: string
                        message:
                          description: The cause, for people.
                          type: string
                        observedGeneration:
                          description: The metadata.generation of the policy that
                            this describes.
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
                  message:
                    description: The message of the first condition that is not.
                    type: string
                  ready:
                    description: Whether all conditions are True.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
        description: Creates objects in the whole cluster with CEL, when a trigger
          is admitted.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              auditAnnotations:
                description: Values that are added to the properties of each result
                  in reports.
                items:
                  properties:
                    key:
                      description: The name of the property.
                      type: string
                    valueExpression:
                      description: A CEL expression that gives a string. An empty
                        one is left out.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              evaluation:
                description: When and how the policy is evaluated.
                properties:
                  admission:
                    description: Evaluation for admission requests.
                    properties:
                      enabled:
                        description: Whether requests are evaluated. The default is
                          true.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  generateExisting:
                    description: Runs for the triggers that exist already.
                    properties:
                      enabled:
                        description: Whether they are run when the policy is created
                          or changed.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  orphanDownstreamOnPolicyDelete:
                    description: What happens to synchronized objects when the policy
                      is deleted.
                    properties:
                      enabled:
                        description: Whether they are kept. Copies of other objects
                          always are.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  skipBackgroundRequests:
                    description: Whether the policy passes over what lintel writes
                      for generate and mutate-existing rules. The default is true.
                    type: boolean
                  synchronize:
                    description: Keeping generated objects in step with their trigger
                      and their source.
                    properties:
                      enabled:
                        description: Whether generated objects are restored, follow
                          their source, and are deleted with their trigger.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              generate:
                description: What to generate. Each entry has an expression or a template.
                items:
                  properties:
                    expression:
                      description: A CEL expression that calls generator.apply.
                      type: string
                    template:
                      description: Objects as YAML text.
                      properties:
                        interpolate:
                          description: With cel, each (( EXPRESSION )) in a value
                            is evaluated. The default is none.
                          type: string
                        value:
                          description: One or more YAML documents. Each goes to the
                            namespace that it names.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchConditions:
                description: CEL conditions that must all be true for the policy to
                  apply.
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
              useServerSideApply:
                description: Whether generated objects are written by server-side
                  apply, which keeps the fields of other writers.
                type: boolean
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
              webhookConfiguration:
                description: How the API server calls lintel for this policy.
                properties:
                  timeoutSeconds:
                    description: How long the API server waits for lintel, from 1
                      to 30. The default is 10.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - generate
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              conditionStatus:
                description: Whether the policy is in force.
                properties:
                  conditions:
                    description: WebhookConfigured and RBACPermissionsGranted.
                    items:
                      properties:
                        lastTransitionTime:
                          description: When the condition's status last changed.
                          type: string
                        message:
                          description: The cause, for people.
                          type: string
                        observedGeneration:
                          description: The metadata.generation of the policy that
                            this describes.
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
                  message:
                    description: The message of the first condition that is not.
                    type: string
                  ready:
                    description: Whether all conditions are True.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
