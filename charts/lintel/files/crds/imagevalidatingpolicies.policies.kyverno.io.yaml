# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: imagevalidatingpolicies.policies.kyverno.io
spec:
  group: policies.kyverno.io
  names:
    categories:
    - kyverno
    kind: ImageValidatingPolicy
    plural: imagevalidatingpolicies
    shortNames:
    - ivpol
    singular: imagevalidatingpolicy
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
        description: Verifies the signatures and attestations of images in the whole
          cluster with CEL.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              attestations:
                description: Statements that the image must have.
                items:
                  properties:
                    intoto:
                      description: An attestation that cosign signed.
                      properties:
                        type:
                          description: Its predicate type.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: The name under which the attestation is read.
                      type: string
                    referrer:
                      description: A referrer that Notary signed.
                      properties:
                        type:
                          description: Its artifact type.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              attestors:
                description: Who may have signed. Each has a name, and one of cosign
                  and notary.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
              credentials:
                description: How to log in to the registry.
                properties:
                  allowInsecureRegistry:
                    description: Whether a registry at a public address may use plain
                      HTTP.
                    type: boolean
                  providers:
                    description: Any of default, amazon, azure, google and github.
                      Only for a cluster-wide policy.
                    items:
                      type: string
                    type: array
                  secrets:
                    description: Pull Secrets, as NAME in lintel's namespace or as
                      NAMESPACE/NAME. A namespaced policy reads only its own.
                    items:
                      type: string
                    type: array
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
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failurePolicy:
                description: Fail (the default) denies a request on an error or if
                  lintel does not answer. Ignore admits it.
                type: string
              images:
                description: Further lists of images, beside containers, initContainers
                  and ephemeralContainers.
                items:
                  properties:
                    expression:
                      description: A CEL expression that gives a list of images.
                      type: string
                    name:
                      description: The key under images.
                      type: string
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
              matchImageReferences:
                description: The images that the policy is for. One entry must match.
                  Without any, every image does.
                items:
                  properties:
                    expression:
                      description: A CEL expression on ref, the image as it is written.
                      type: string
                    glob:
                      description: A pattern with *, ?, [a-z] and {a,b}.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              validationActions:
                description: What a failure does. Deny (the default) denies the request,
                  Warn warns, and Audit only reports.
                items:
                  enum:
                  - Deny
                  - Audit
                  - Warn
                  type: string
                type: array
              validationConfigurations:
                description: What is demanded of every matching image, beside the
                  validations.
                properties:
                  mutateDigest:
                    description: Whether a tag is pinned to the digest that was verified.
                      The default is true.
                    type: boolean
                  required:
                    description: Whether an image must have been verified. The default
                      is true.
                    type: boolean
                  verifyDigest:
                    description: Whether an image must have a digest. The default
                      is true.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              validations:
                description: Checks that must all be true. Evaluation stops at the
                  first that is not.
                items:
                  properties:
                    expression:
                      description: A CEL expression that is true for a good object.
                      type: string
                    message:
                      description: What to say if it is false.
                      type: string
                    messageExpression:
                      description: A CEL expression that gives the message, in place
                        of message.
                      type: string
                    reason:
                      description: Accepted and ignored.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
        description: Verifies the signatures and attestations of images in the whole
          cluster with CEL.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              attestations:
                description: Statements that the image must have.
                items:
                  properties:
                    intoto:
                      description: An attestation that cosign signed.
                      properties:
                        type:
                          description: Its predicate type.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: The name under which the attestation is read.
                      type: string
                    referrer:
                      description: A referrer that Notary signed.
                      properties:
                        type:
                          description: Its artifact type.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              attestors:
                description: Who may have signed. Each has a name, and one of cosign
                  and notary.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
              credentials:
                description: How to log in to the registry.
                properties:
                  allowInsecureRegistry:
                    description: Whether a registry at a public address may use plain
                      HTTP.
                    type: boolean
                  providers:
                    description: Any of default, amazon, azure, google and github.
                      Only for a cluster-wide policy.
                    items:
                      type: string
                    type: array
                  secrets:
                    description: Pull Secrets, as NAME in lintel's namespace or as
                      NAMESPACE/NAME. A namespaced policy reads only its own.
                    items:
                      type: string
                    type: array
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
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failurePolicy:
                description: Fail (the default) denies a request on an error or if
                  lintel does not answer. Ignore admits it.
                type: string
              images:
                description: Further lists of images, beside containers, initContainers
                  and ephemeralContainers.
                items:
                  properties:
                    expression:
                      description: A CEL expression that gives a list of images.
                      type: string
                    name:
                      description: The key under images.
                      type: string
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
              matchImageReferences:
                description: The images that the policy is for. One entry must match.
                  Without any, every image does.
                items:
                  properties:
                    expression:
                      description: A CEL expression on ref, the image as it is written.
                      type: string
                    glob:
                      description: A pattern with *, ?, [a-z] and {a,b}.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              validationActions:
                description: What a failure does. Deny (the default) denies the request,
                  Warn warns, and Audit only reports.
                items:
                  enum:
                  - Deny
                  - Audit
                  - Warn
                  type: string
                type: array
              validationConfigurations:
                description: What is demanded of every matching image, beside the
                  validations.
                properties:
                  mutateDigest:
                    description: Whether a tag is pinned to the digest that was verified.
                      The default is true.
                    type: boolean
                  required:
                    description: Whether an image must have been verified. The default
                      is true.
                    type: boolean
                  verifyDigest:
                    description: Whether an image must have a digest. The default
                      is true.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              validations:
                description: Checks that must all be true. Evaluation stops at the
                  first that is not.
                items:
                  properties:
                    expression:
                      description: A CEL expression that is true for a good object.
                      type: string
                    message:
                      description: What to say if it is false.
                      type: string
                    messageExpression:
                      description: A CEL expression that gives the message, in place
                        of message.
                      type: string
                    reason:
                      description: Accepted and ignored.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
        description: Verifies the signatures and attestations of images in the whole
          cluster with CEL.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              attestations:
                description: Statements that the image must have.
                items:
                  properties:
                    intoto:
                      description: An attestation that cosign signed.
                      properties:
                        type:
                          description: Its predicate type.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: The name under which the attestation is read.
                      type: string
                    referrer:
                      description: A referrer that Notary signed.
                      properties:
                        type:
                          description: Its artifact type.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              attestors:
                description: Who may have signed. Each has a name, and one of cosign
                  and notary.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
              credentials:
                description: How to log in to the registry.
                properties:
                  allowInsecureRegistry:
                    description: Whether a registry at a public address may use plain
                      HTTP.
                    type: boolean
                  providers:
                    description: Any of default, amazon, azure, google and github.
                      Only for a cluster-wide policy.
                    items:
                      type: string
                    type: array
                  secrets:
                    description: Pull Secrets, as NAME in lintel's namespace or as
                      NAMESPACE/NAME. A namespaced policy reads only its own.
                    items:
                      type: string
                    type: array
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
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failurePolicy:
                description: Fail (the default) denies a request on an error or if
                  lintel does not answer. Ignore admits it.
                type: string
              images:
                description: Further lists of images, beside containers, initContainers
                  and ephemeralContainers.
                items:
                  properties:
                    expression:
                      description: A CEL expression that gives a list of images.
                      type: string
                    name:
                      description: The key under images.
                      type: string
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
              matchImageReferences:
                description: The images that the policy is for. One entry must match.
                  Without any, every image does.
                items:
                  properties:
                    expression:
                      description: A CEL expression on ref, the image as it is written.
                      type: string
                    glob:
                      description: A pattern with *, ?, [a-z] and {a,b}.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              validationActions:
                description: What a failure does. Deny (the default) denies the request,
                  Warn warns, and Audit only reports.
                items:
                  enum:
                  - Deny
                  - Audit
                  - Warn
                  type: string
                type: array
              validationConfigurations:
                description: What is demanded of every matching image, beside the
                  validations.
                properties:
                  mutateDigest:
                    description: Whether a tag is pinned to the digest that was verified.
                      The default is true.
                    type: boolean
                  required:
                    description: Whether an image must have been verified. The default
                      is true.
                    type: boolean
                  verifyDigest:
                    description: Whether an image must have a digest. The default
                      is true.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              validations:
                description: Checks that must all be true. Evaluation stops at the
                  first that is not.
                items:
                  properties:
                    expression:
                      description: A CEL expression that is true for a good object.
                      type: string
                    message:
                      description: What to say if it is false.
                      type: string
                    messageExpression:
                      description: A CEL expression that gives the message, in place
                        of message.
                      type: string
                    reason:
                      description: Accepted and ignored.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
