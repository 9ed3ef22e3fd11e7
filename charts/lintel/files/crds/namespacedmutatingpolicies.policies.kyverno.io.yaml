# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: namespacedmutatingpolicies.policies.kyverno.io
spec:
  group: policies.kyverno.io
  names:
    categories:
    - kyverno
    kind: NamespacedMutatingPolicy
    plural: namespacedmutatingpolicies
    shortNames:
    - nmpol
    singular: namespacedmutatingpolicy
  scope: Namespaced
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
        description: Changes objects in the policy's own namespace with CEL.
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
              autogen:
                description: Copies of a policy for Pods, for their controllers.
                properties:
                  mutatingAdmissionPolicy:
                    description: Accepted and ignored. lintel applies the policy itself.
                    properties:
                      enabled:
                        description: Accepted and ignored.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  podControllers:
                    description: The controllers that get a copy.
                    properties:
                      controllers:
                        description: Plural names such as deployments. By default
                          all built-in ones, and with an empty list none.
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
                  background:
                    description: Scans of existing objects, for reports.
                    properties:
                      enabled:
                        description: Whether existing objects are scanned. The default
                          is true.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mode:
                    description: Kubernetes (the default), or JSON for payloads on
                      the command line. lintel leaves Envoy and HTTP policies alone.
                    type: string
                  mutateExisting:
                    description: Changes to stored objects, in the background.
                    properties:
                      enabled:
                        description: Whether targets are changed for each trigger,
                          and when the policy is created or changed.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  skipBackgroundRequests:
                    description: Whether the policy passes over what lintel writes
                      for generate and mutate-existing rules. The default is true.
                    type: boolean
                  useServerSideApply:
                    description: Whether an apply configuration may name an atomic
                      list or map, which it then replaces whole.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failurePolicy:
                description: Fail (the default) denies a request on an error or if
                  lintel does not answer. Ignore admits it.
                type: string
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
              mutations:
                description: Changes, in order. Each sees the result of the one before
                  in object.
                items:
                  properties:
                    applyConfiguration:
                      description: A part of an object, which is merged into it.
                      properties:
                        expression:
                          description: 'A CEL expression such as Object{spec: Object.spec{replicas:
                            2}}.'
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    jsonPatch:
                      description: Operations of a JSON Patch.
                      properties:
                        expression:
                          description: 'A CEL expression such as [JSONPatch{op: "remove",
                            path: "/spec/nodeName"}].'
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    patchType:
                      description: ApplyConfiguration or JSONPatch.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              reinvocationPolicy:
                description: Accepted and ignored.
                type: string
              targetMatchConditions:
                description: CEL conditions on each target, which must all be true.
                items:
                  properties:
                    expression:
                      description: A CEL expression that gives a bool. Its object
                        is the target.
                      type: string
                    name:
                      description: A name for the condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              targetMatchConstraints:
                description: The stored objects that mutateExisting changes. By default,
                  those of matchConstraints.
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
                  expression:
                    description: A CEL expression on the trigger, which gives one
                      target or a list with items.
                    type: string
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              autogen:
                description: What lintel derived for the controllers of Pods.
                properties:
                  configs:
                    description: The copies of the spec for Deployments, Jobs and
                      the like.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
              generated:
                description: Always false, because lintel writes no native admission
                  policy.
                type: boolean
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
        description: Changes objects in the policy's own namespace with CEL.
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
              autogen:
                description: Copies of a policy for Pods, for their controllers.
                properties:
                  mutatingAdmissionPolicy:
                    description: Accepted and ignored. lintel applies the policy itself.
                    properties:
                      enabled:
                        description: Accepted and ignored.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  podControllers:
                    description: The controllers that get a copy.
                    properties:
                      controllers:
                        description: Plural names such as deployments. By default
                          all built-in ones, and with an empty list none.
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
                  background:
                    description: Scans of existing objects, for reports.
                    properties:
                      enabled:
                        description: Whether existing objects are scanned. The default
                          is true.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mode:
                    description: Kubernetes (the default), or JSON for payloads on
                      the command line. lintel leaves Envoy and HTTP policies alone.
                    type: string
                  mutateExisting:
                    description: Changes to stored objects, in the background.
                    properties:
                      enabled:
                        description: Whether targets are changed for each trigger,
                          and when the policy is created or changed.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  skipBackgroundRequests:
                    description: Whether the policy passes over what lintel writes
                      for generate and mutate-existing rules. The default is true.
                    type: boolean
                  useServerSideApply:
                    description: Whether an apply configuration may name an atomic
                      list or map, which it then replaces whole.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failurePolicy:
                description: Fail (the default) denies a request on an error or if
                  lintel does not answer. Ignore admits it.
                type: string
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
              mutations:
                description: Changes, in order. Each sees the result of the one before
                  in object.
                items:
                  properties:
                    applyConfiguration:
                      description: A part of an object, which is merged into it.
                      properties:
                        expression:
                          description: 'A CEL expression such as Object{spec: Object.spec{replicas:
                            2}}.'
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    jsonPatch:
                      description: Operations of a JSON Patch.
                      properties:
                        expression:
                          description: 'A CEL expression such as [JSONPatch{op: "remove",
                            path: "/spec/nodeName"}].'
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    patchType:
                      description: ApplyConfiguration or JSONPatch.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              reinvocationPolicy:
                description: Accepted and ignored.
                type: string
              targetMatchConditions:
                description: CEL conditions on each target, which must all be true.
                items:
                  properties:
                    expression:
                      description: A CEL expression that gives a bool. Its object
                        is the target.
                      type: string
                    name:
                      description: A name for the condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              targetMatchConstraints:
                description: The stored objects that mutateExisting changes. By default,
                  those of matchConstraints.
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
                  expression:
                    description: A CEL expression on the trigger, which gives one
                      target or a list with items.
                    type: string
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              autogen:
                description: What lintel derived for the controllers of Pods.
                properties:
                  configs:
                    description: The copies of the spec for Deployments, Jobs and
                      the like.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
              generated:
                description: Always false, because lintel writes no native admission
                  policy.
                type: boolean
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
