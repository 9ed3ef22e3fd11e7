# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: policies.kyverno.io
spec:
  group: kyverno.io
  names:
    categories:
    - kyverno
    kind: Policy
    plural: policies
    shortNames:
    - pol
    singular: policy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.admission
      name: Admission
      type: boolean
    - jsonPath: .spec.background
      name: Background
      type: boolean
    - jsonPath: .status.conditions[?(@.type == "Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.failurePolicy
      name: FAILURE POLICY
      priority: 1
      type: string
    - jsonPath: .status.rulecount.validate
      name: VALIDATE
      priority: 1
      type: integer
    - jsonPath: .status.rulecount.mutate
      name: MUTATE
      priority: 1
      type: integer
    - jsonPath: .status.rulecount.generate
      name: GENERATE
      priority: 1
      type: integer
    - jsonPath: .status.rulecount.verifyimages
      name: VERIFY IMAGES
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type == "Ready")].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Rules that validate, mutate and generate objects in the policy's
          own namespace.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              admission:
                default: true
                description: Whether the rules apply to admission requests. The default
                  is true.
                type: boolean
              applyRules:
                description: All (the default), or One to stop after the first rule
                  that passes or fails.
                type: string
              background:
                default: true
                description: Whether existing objects are scanned for reports. The
                  default is true, and rules can then not read the requester.
                type: boolean
              emitWarning:
                description: Whether Audit failures and mutations are returned to
                  the requester as warnings.
                type: boolean
              failurePolicy:
                description: Deprecated. Use webhookConfiguration.failurePolicy.
                type: string
              generateExisting:
                description: Deprecated. The default of each rule's generate.generateExisting.
                type: boolean
              generateExistingOnPolicyUpdate:
                description: Removed, and refused. Use generate.generateExisting.
                type: boolean
              mutateExistingOnPolicyUpdate:
                description: Deprecated. The default of each rule's mutate.mutateExistingOnPolicyUpdate.
                type: boolean
              rules:
                description: The rules, in order. Each has exactly one of validate,
                  mutate, generate and verifyImages.
                items:
                  properties:
                    celPreconditions:
                      description: CEL conditions for a rule with validate.cel. Unless
                        all are true, the rule is skipped.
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
                    context:
                      description: Further variables. Each entry has a name and one
                        source, and is loaded when it is first read.
                      items:
                        properties:
                          apiCall:
                            description: A call to the API server or to another service.
                              Set one of urlPath and service.
                            properties:
                              data:
                                description: The fields of the JSON body of a POST.
                                items:
                                  properties:
                                    key:
                                      description: The name of the field.
                                      type: string
                                    value:
                                      description: Its value.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              default:
                                description: The value if the call fails.
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                description: An expression that is applied to the
                                  response.
                                type: string
                              method:
                                description: GET (the default) or POST.
                                type: string
                              service:
                                description: A service that answers with JSON.
                                properties:
                                  caBundle:
                                    description: The CAs of the service's certificate,
                                      as PEM. By default, those of the system.
                                    type: string
                                  headers:
                                    description: Further HTTP headers.
                                    items:
                                      properties:
                                        key:
                                          description: The name of the header.
                                          type: string
                                        value:
                                          description: Its value.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  url:
                                    description: The URL to call.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              urlPath:
                                description: A path of the API server, such as /api/v1/namespaces.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          configMap:
                            description: A ConfigMap, of which the variable has data
                              and metadata.
                            properties:
                              name:
                                description: The name of the ConfigMap.
                                type: string
                              namespace:
                                description: Its namespace. A namespaced policy reads
                                  only its own, which is also the default.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          globalReference:
                            description: The data of a GlobalContextEntry. Only for
                              a cluster-wide policy.
                            properties:
                              jmesPath:
                                description: An expression that is applied to the
                                  data.
                                type: string
                              name:
                                description: ENTRY, or ENTRY.PROJECTION.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          imageRegistry:
                            description: What a registry says of an image, such as
                              its digest, its manifest and its configData.
                            properties:
                              imageRegistryCredentials:
                                description: How to log in to the registry.
                                properties:
                                  allowInsecureRegistry:
                                    description: Whether a registry at a public address
                                      may use plain HTTP.
                                    type: boolean
                                  providers:
                                    description: Any of default, amazon, azure, google
                                      and github. Only for a cluster-wide policy.
                                    items:
                                      type: string
                                    type: array
                                  secrets:
                                    description: Pull Secrets, as NAME in lintel's
                                      namespace or as NAMESPACE/NAME. A namespaced
                                      policy reads only its own.
                                    items:
                                      type: string
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                description: An expression that is applied to the
                                  image's data.
                                type: string
                              reference:
                                description: The image.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          name:
                            description: The name of the variable.
                            type: string
                          variable:
                            description: A value that is written here, or computed
                              from other variables.
                            properties:
                              default:
                                description: The value if jmesPath fails or finds
                                  nothing.
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                description: An expression on value, or without that
                                  on the other variables.
                                type: string
                              value:
                                description: The value, which may have variables.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    exclude:
                      description: Which objects and requesters are left out, although
                        they match.
                      properties:
                        all:
                          description: Filters that must all match.
                          items:
                            properties:
                              clusterRoles:
                                description: ClusterRoles of which the requester must
                                  have one, in the whole cluster or in the request's
                                  namespace.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: A filter on the object. All fields that
                                  are set must match.
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    description: Annotations that the object must
                                      have. Wildcards work in keys and values.
                                    type: object
                                  kinds:
                                    description: Each is Kind, version/Kind or group/version/Kind,
                                      with an optional /subresource. Wildcards work.
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    description: Deprecated. Use names.
                                    type: string
                                  names:
                                    description: Names, with the wildcards * and ?.
                                    items:
                                      type: string
                                    type: array
                                  namespaceSelector:
                                    description: Selects by the labels of the object's
                                      namespace.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  namespaces:
                                    description: Names of namespaces, with the wildcards
                                      * and ?.
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    description: Any of CREATE, UPDATE, DELETE and
                                      CONNECT. By default, all that suit the rule's
                                      type.
                                    items:
                                      type: string
                                    type: array
                                  selector:
                                    description: Selects by the object's own labels.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                description: Roles, each as namespace:name, of which
                                  the requester must have one.
                                items:
                                  type: string
                                type: array
                              subjects:
                                description: Users, groups and ServiceAccounts, of
                                  which the requester must be one.
                                items:
                                  properties:
                                    apiGroup:
                                      description: Accepted and ignored.
                                      type: string
                                    kind:
                                      description: User, Group or ServiceAccount.
                                      type: string
                                    name:
                                      description: The name of the subject. Wildcards
                                        work.
                                      type: string
                                    namespace:
                                      description: The namespace of a ServiceAccount.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Filters of which at least one must match.
                          items:
                            properties:
                              clusterRoles:
                                description: ClusterRoles of which the requester must
                                  have one, in the whole cluster or in the request's
                                  namespace.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: A filter on the object. All fields that
                                  are set must match.
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    description: Annotations that the object must
                                      have. Wildcards work in keys and values.
                                    type: object
                                  kinds:
                                    description: Each is Kind, version/Kind or group/version/Kind,
                                      with an optional /subresource. Wildcards work.
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    description: Deprecated. Use names.
                                    type: string
                                  names:
                                    description: Names, with the wildcards * and ?.
                                    items:
                                      type: string
                                    type: array
                                  namespaceSelector:
                                    description: Selects by the labels of the object's
                                      namespace.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  namespaces:
                                    description: Names of namespaces, with the wildcards
                                      * and ?.
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    description: Any of CREATE, UPDATE, DELETE and
                                      CONNECT. By default, all that suit the rule's
                                      type.
                                    items:
                                      type: string
                                    type: array
                                  selector:
                                    description: Selects by the object's own labels.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                description: Roles, each as namespace:name, of which
                                  the requester must have one.
                                items:
                                  type: string
                                type: array
                              subjects:
                                description: Users, groups and ServiceAccounts, of
                                  which the requester must be one.
                                items:
                                  properties:
                                    apiGroup:
                                      description: Accepted and ignored.
                                      type: string
                                    kind:
                                      description: User, Group or ServiceAccount.
                                      type: string
                                    name:
                                      description: The name of the subject. Wildcards
                                        work.
                                      type: string
                                    namespace:
                                      description: The namespace of a ServiceAccount.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        clusterRoles:
                          description: ClusterRoles of which the requester must have
                            one, in the whole cluster or in the request's namespace.
                          items:
                            type: string
                          type: array
                        resources:
                          description: A filter on the object. All fields that are
                            set must match.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Annotations that the object must have.
                                Wildcards work in keys and values.
                              type: object
                            kinds:
                              description: Each is Kind, version/Kind or group/version/Kind,
                                with an optional /subresource. Wildcards work.
                              items:
                                type: string
                              type: array
                            name:
                              description: Deprecated. Use names.
                              type: string
                            names:
                              description: Names, with the wildcards * and ?.
                              items:
                                type: string
                              type: array
                            namespaceSelector:
                              description: Selects by the labels of the object's namespace.
                              properties:
                                matchExpressions:
                                  description: Requirements on labels, which must
                                    all hold.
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
                                  description: Labels that must all be present, with
                                    these values.
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            namespaces:
                              description: Names of namespaces, with the wildcards
                                * and ?.
                              items:
                                type: string
                              type: array
                            operations:
                              description: Any of CREATE, UPDATE, DELETE and CONNECT.
                                By default, all that suit the rule's type.
                              items:
                                type: string
                              type: array
                            selector:
                              description: Selects by the object's own labels.
                              properties:
                                matchExpressions:
                                  description: Requirements on labels, which must
                                    all hold.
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
                                  description: Labels that must all be present, with
                                    these values.
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        roles:
                          description: Roles, each as namespace:name, of which the
                            requester must have one.
                          items:
                            type: string
                          type: array
                        subjects:
                          description: Users, groups and ServiceAccounts, of which
                            the requester must be one.
                          items:
                            properties:
                              apiGroup:
                                description: Accepted and ignored.
                                type: string
                              kind:
                                description: User, Group or ServiceAccount.
                                type: string
                              name:
                                description: The name of the subject. Wildcards work.
                                type: string
                              namespace:
                                description: The namespace of a ServiceAccount.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    generate:
                      description: Creates objects after a trigger is stored. Set
                        one of data, clone, cloneList and foreach.
                      properties:
                        apiVersion:
                          description: The group and version of the generated object.
                          type: string
                        clone:
                          description: An object of the same kind to copy.
                          properties:
                            name:
                              description: The name of the source.
                              type: string
                            namespace:
                              description: The namespace of the source.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        cloneList:
                          description: Several objects to copy under their own names.
                          properties:
                            kinds:
                              description: Their kinds, each as apiVersion/Kind.
                              items:
                                type: string
                              type: array
                            namespace:
                              description: The namespace of the sources. It must be
                                empty for cluster-scoped kinds.
                              type: string
                            selector:
                              description: Selects by the object's own labels.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        data:
                          description: The content of the generated object, which
                            may have variables.
                          x-kubernetes-preserve-unknown-fields: true
                        foreach:
                          description: Generates objects for each element of a list.
                          items:
                            properties:
                              apiVersion:
                                description: The group and version of the generated
                                  object.
                                type: string
                              clone:
                                description: An object of the same kind to copy.
                                properties:
                                  name:
                                    description: The name of the source.
                                    type: string
                                  namespace:
                                    description: The namespace of the source.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              cloneList:
                                description: Several objects to copy under their own
                                  names.
                                properties:
                                  kinds:
                                    description: Their kinds, each as apiVersion/Kind.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: The namespace of the sources. It
                                      must be empty for cluster-scoped kinds.
                                    type: string
                                  selector:
                                    description: Selects by the object's own labels.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              context:
                                description: Further variables. Each entry has a name
                                  and one source, and is loaded when it is first read.
                                items:
                                  properties:
                                    apiCall:
                                      description: A call to the API server or to
                                        another service. Set one of urlPath and service.
                                      properties:
                                        data:
                                          description: The fields of the JSON body
                                            of a POST.
                                          items:
                                            properties:
                                              key:
                                                description: The name of the field.
                                                type: string
                                              value:
                                                description: Its value.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          description: The value if the call fails.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the response.
                                          type: string
                                        method:
                                          description: GET (the default) or POST.
                                          type: string
                                        service:
                                          description: A service that answers with
                                            JSON.
                                          properties:
                                            caBundle:
                                              description: The CAs of the service's
                                                certificate, as PEM. By default, those
                                                of the system.
                                              type: string
                                            headers:
                                              description: Further HTTP headers.
                                              items:
                                                properties:
                                                  key:
                                                    description: The name of the header.
                                                    type: string
                                                  value:
                                                    description: Its value.
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              description: The URL to call.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          description: A path of the API server, such
                                            as /api/v1/namespaces.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      description: A ConfigMap, of which the variable
                                        has data and metadata.
                                      properties:
                                        name:
                                          description: The name of the ConfigMap.
                                          type: string
                                        namespace:
                                          description: Its namespace. A namespaced
                                            policy reads only its own, which is also
                                            the default.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      description: The data of a GlobalContextEntry.
                                        Only for a cluster-wide policy.
                                      properties:
                                        jmesPath:
                                          description: An expression that is applied
                                            to the data.
                                          type: string
                                        name:
                                          description: ENTRY, or ENTRY.PROJECTION.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      description: What a registry says of an image,
                                        such as its digest, its manifest and its configData.
                                      properties:
                                        imageRegistryCredentials:
                                          description: How to log in to the registry.
                                          properties:
                                            allowInsecureRegistry:
                                              description: Whether a registry at a
                                                public address may use plain HTTP.
                                              type: boolean
                                            providers:
                                              description: Any of default, amazon,
                                                azure, google and github. Only for
                                                a cluster-wide policy.
                                              items:
                                                type: string
                                              type: array
                                            secrets:
                                              description: Pull Secrets, as NAME in
                                                lintel's namespace or as NAMESPACE/NAME.
                                                A namespaced policy reads only its
                                                own.
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the image's data.
                                          type: string
                                        reference:
                                          description: The image.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      description: The name of the variable.
                                      type: string
                                    variable:
                                      description: A value that is written here, or
                                        computed from other variables.
                                      properties:
                                        default:
                                          description: The value if jmesPath fails
                                            or finds nothing.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression on value, or
                                            without that on the other variables.
                                          type: string
                                        value:
                                          description: The value, which may have variables.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              data:
                                description: The content of the generated object,
                                  which may have variables.
                                x-kubernetes-preserve-unknown-fields: true
                              kind:
                                description: The kind of the generated object.
                                type: string
                              list:
                                description: A JMESPath expression without braces.
                                  Each element is in the variables element and elementIndex.
                                type: string
                              name:
                                description: The name of the generated object.
                                type: string
                              namespace:
                                description: The namespace of the generated object.
                                  It must be empty for a cluster-scoped kind.
                                type: string
                              preconditions:
                                description: Conditions of {key, operator, value}
                                  under any and all. Unless they hold, the element
                                  is skipped.
                                x-kubernetes-preserve-unknown-fields: true
                              uid:
                                description: Accepted and ignored.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        generateExisting:
                          description: Whether the rule also runs for the triggers
                            that exist already.
                          type: boolean
                        kind:
                          description: The kind of the generated object.
                          type: string
                        name:
                          description: The name of the generated object.
                          type: string
                        namespace:
                          description: The namespace of the generated object. It must
                            be empty for a cluster-scoped kind.
                          type: string
                        orphanDownstreamOnPolicyDelete:
                          description: true keeps synchronized objects when the rule
                            is deleted, and false deletes them. If unset, only clones
                            are kept.
                          type: boolean
                        synchronize:
                          description: Whether generated objects are restored, follow
                            their source, and are deleted with their trigger.
                          type: boolean
                        uid:
                          description: Accepted and ignored.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    imageExtractors:
                      additionalProperties:
                        items:
                          properties:
                            jmesPath:
                              description: An expression that turns the field's text
                                into an image reference.
                              type: string
                            key:
                              description: The field whose value names each image
                                under that key.
                              type: string
                            name:
                              description: The key under images. The default is custom.
                              type: string
                            path:
                              description: The path to the image or to the map that
                                holds it, with slashes. A * is every item.
                              type: string
                            value:
                              description: The field that holds the image, if path
                                ends at a map.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      description: By kind, where a custom resource has its images,
                        for the variable images.
                      type: object
                    match:
                      description: Which objects and requesters this is for. Set one
                        of any and all.
                      properties:
                        all:
                          description: Filters that must all match.
                          items:
                            properties:
                              clusterRoles:
                                description: ClusterRoles of which the requester must
                                  have one, in the whole cluster or in the request's
                                  namespace.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: A filter on the object. All fields that
                                  are set must match.
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    description: Annotations that the object must
                                      have. Wildcards work in keys and values.
                                    type: object
                                  kinds:
                                    description: Each is Kind, version/Kind or group/version/Kind,
                                      with an optional /subresource. Wildcards work.
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    description: Deprecated. Use names.
                                    type: string
                                  names:
                                    description: Names, with the wildcards * and ?.
                                    items:
                                      type: string
                                    type: array
                                  namespaceSelector:
                                    description: Selects by the labels of the object's
                                      namespace.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  namespaces:
                                    description: Names of namespaces, with the wildcards
                                      * and ?.
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    description: Any of CREATE, UPDATE, DELETE and
                                      CONNECT. By default, all that suit the rule's
                                      type.
                                    items:
                                      type: string
                                    type: array
                                  selector:
                                    description: Selects by the object's own labels.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                description: Roles, each as namespace:name, of which
                                  the requester must have one.
                                items:
                                  type: string
                                type: array
                              subjects:
                                description: Users, groups and ServiceAccounts, of
                                  which the requester must be one.
                                items:
                                  properties:
                                    apiGroup:
                                      description: Accepted and ignored.
                                      type: string
                                    kind:
                                      description: User, Group or ServiceAccount.
                                      type: string
                                    name:
                                      description: The name of the subject. Wildcards
                                        work.
                                      type: string
                                    namespace:
                                      description: The namespace of a ServiceAccount.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Filters of which at least one must match.
                          items:
                            properties:
                              clusterRoles:
                                description: ClusterRoles of which the requester must
                                  have one, in the whole cluster or in the request's
                                  namespace.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: A filter on the object. All fields that
                                  are set must match.
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    description: Annotations that the object must
                                      have. Wildcards work in keys and values.
                                    type: object
                                  kinds:
                                    description: Each is Kind, version/Kind or group/version/Kind,
                                      with an optional /subresource. Wildcards work.
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    description: Deprecated. Use names.
                                    type: string
                                  names:
                                    description: Names, with the wildcards * and ?.
                                    items:
                                      type: string
                                    type: array
                                  namespaceSelector:
                                    description: Selects by the labels of the object's
                                      namespace.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  namespaces:
                                    description: Names of namespaces, with the wildcards
                                      * and ?.
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    description: Any of CREATE, UPDATE, DELETE and
                                      CONNECT. By default, all that suit the rule's
                                      type.
                                    items:
                                      type: string
                                    type: array
                                  selector:
                                    description: Selects by the object's own labels.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                description: Roles, each as namespace:name, of which
                                  the requester must have one.
                                items:
                                  type: string
                                type: array
                              subjects:
                                description: Users, groups and ServiceAccounts, of
                                  which the requester must be one.
                                items:
                                  properties:
                                    apiGroup:
                                      description: Accepted and ignored.
                                      type: string
                                    kind:
                                      description: User, Group or ServiceAccount.
                                      type: string
                                    name:
                                      description: The name of the subject. Wildcards
                                        work.
                                      type: string
                                    namespace:
                                      description: The namespace of a ServiceAccount.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        clusterRoles:
                          description: ClusterRoles of which the requester must have
                            one, in the whole cluster or in the request's namespace.
                          items:
                            type: string
                          type: array
                        resources:
                          description: A filter on the object. All fields that are
                            set must match.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Annotations that the object must have.
                                Wildcards work in keys and values.
                              type: object
                            kinds:
                              description: Each is Kind, version/Kind or group/version/Kind,
                                with an optional /subresource. Wildcards work.
                              items:
                                type: string
                              type: array
                            name:
                              description: Deprecated. Use names.
                              type: string
                            names:
                              description: Names, with the wildcards * and ?.
                              items:
                                type: string
                              type: array
                            namespaceSelector:
                              description: Selects by the labels of the object's namespace.
                              properties:
                                matchExpressions:
                                  description: Requirements on labels, which must
                                    all hold.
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
                                  description: Labels that must all be present, with
                                    these values.
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            namespaces:
                              description: Names of namespaces, with the wildcards
                                * and ?.
                              items:
                                type: string
                              type: array
                            operations:
                              description: Any of CREATE, UPDATE, DELETE and CONNECT.
                                By default, all that suit the rule's type.
                              items:
                                type: string
                              type: array
                            selector:
                              description: Selects by the object's own labels.
                              properties:
                                matchExpressions:
                                  description: Requirements on labels, which must
                                    all hold.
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
                                  description: Labels that must all be present, with
                                    these values.
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        roles:
                          description: Roles, each as namespace:name, of which the
                            requester must have one.
                          items:
                            type: string
                          type: array
                        subjects:
                          description: Users, groups and ServiceAccounts, of which
                            the requester must be one.
                          items:
                            properties:
                              apiGroup:
                                description: Accepted and ignored.
                                type: string
                              kind:
                                description: User, Group or ServiceAccount.
                                type: string
                              name:
                                description: The name of the subject. Wildcards work.
                                type: string
                              namespace:
                                description: The namespace of a ServiceAccount.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    mutate:
                      description: A change. Set one of patchStrategicMerge, patchesJson6902
                        and foreach.
                      properties:
                        foreach:
                          description: Patches for each element of a list.
                          items:
                            properties:
                              context:
                                description: Further variables. Each entry has a name
                                  and one source, and is loaded when it is first read.
                                items:
                                  properties:
                                    apiCall:
                                      description: A call to the API server or to
                                        another service. Set one of urlPath and service.
                                      properties:
                                        data:
                                          description: The fields of the JSON body
                                            of a POST.
                                          items:
                                            properties:
                                              key:
                                                description: The name of the field.
                                                type: string
                                              value:
                                                description: Its value.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          description: The value if the call fails.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the response.
                                          type: string
                                        method:
                                          description: GET (the default) or POST.
                                          type: string
                                        service:
                                          description: A service that answers with
                                            JSON.
                                          properties:
                                            caBundle:
                                              description: The CAs of the service's
                                                certificate, as PEM. By default, those
                                                of the system.
                                              type: string
                                            headers:
                                              description: Further HTTP headers.
                                              items:
                                                properties:
                                                  key:
                                                    description: The name of the header.
                                                    type: string
                                                  value:
                                                    description: Its value.
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              description: The URL to call.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          description: A path of the API server, such
                                            as /api/v1/namespaces.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      description: A ConfigMap, of which the variable
                                        has data and metadata.
                                      properties:
                                        name:
                                          description: The name of the ConfigMap.
                                          type: string
                                        namespace:
                                          description: Its namespace. A namespaced
                                            policy reads only its own, which is also
                                            the default.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      description: The data of a GlobalContextEntry.
                                        Only for a cluster-wide policy.
                                      properties:
                                        jmesPath:
                                          description: An expression that is applied
                                            to the data.
                                          type: string
                                        name:
                                          description: ENTRY, or ENTRY.PROJECTION.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      description: What a registry says of an image,
                                        such as its digest, its manifest and its configData.
                                      properties:
                                        imageRegistryCredentials:
                                          description: How to log in to the registry.
                                          properties:
                                            allowInsecureRegistry:
                                              description: Whether a registry at a
                                                public address may use plain HTTP.
                                              type: boolean
                                            providers:
                                              description: Any of default, amazon,
                                                azure, google and github. Only for
                                                a cluster-wide policy.
                                              items:
                                                type: string
                                              type: array
                                            secrets:
                                              description: Pull Secrets, as NAME in
                                                lintel's namespace or as NAMESPACE/NAME.
                                                A namespaced policy reads only its
                                                own.
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the image's data.
                                          type: string
                                        reference:
                                          description: The image.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      description: The name of the variable.
                                      type: string
                                    variable:
                                      description: A value that is written here, or
                                        computed from other variables.
                                      properties:
                                        default:
                                          description: The value if jmesPath fails
                                            or finds nothing.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression on value, or
                                            without that on the other variables.
                                          type: string
                                        value:
                                          description: The value, which may have variables.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              foreach:
                                description: Loops inside this one, with the same
                                  fields.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              list:
                                description: A JMESPath expression without braces.
                                  Each element is in the variables element and elementIndex.
                                type: string
                              order:
                                description: Ascending or Descending.
                                type: string
                              patchStrategicMerge:
                                description: A part of an object, which is merged
                                  into it. Keys may have anchors, such as +(key) to
                                  add if absent.
                                x-kubernetes-preserve-unknown-fields: true
                              patchesJson6902:
                                description: A JSON Patch, as the YAML text of a list
                                  of operations.
                                type: string
                              preconditions:
                                description: Conditions of {key, operator, value}
                                  under any and all. Unless they hold, the element
                                  is skipped.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        mutateExistingOnPolicyUpdate:
                          description: Whether the rule also runs for existing triggers,
                            when the policy is created or changed.
                          type: boolean
                        patchStrategicMerge:
                          description: A part of an object, which is merged into it.
                            Keys may have anchors, such as +(key) to add if absent.
                          x-kubernetes-preserve-unknown-fields: true
                        patchesJson6902:
                          description: A JSON Patch, as the YAML text of a list of
                            operations.
                          type: string
                        targets:
                          description: Stored objects to patch in the background,
                            in place of the request's. Each is in the variable target.
                          items:
                            properties:
                              apiVersion:
                                description: The group and version of the targets.
                                type: string
                              context:
                                description: Further variables. Each entry has a name
                                  and one source, and is loaded when it is first read.
                                items:
                                  properties:
                                    apiCall:
                                      description: A call to the API server or to
                                        another service. Set one of urlPath and service.
                                      properties:
                                        data:
                                          description: The fields of the JSON body
                                            of a POST.
                                          items:
                                            properties:
                                              key:
                                                description: The name of the field.
                                                type: string
                                              value:
                                                description: Its value.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          description: The value if the call fails.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the response.
                                          type: string
                                        method:
                                          description: GET (the default) or POST.
                                          type: string
                                        service:
                                          description: A service that answers with
                                            JSON.
                                          properties:
                                            caBundle:
                                              description: The CAs of the service's
                                                certificate, as PEM. By default, those
                                                of the system.
                                              type: string
                                            headers:
                                              description: Further HTTP headers.
                                              items:
                                                properties:
                                                  key:
                                                    description: The name of the header.
                                                    type: string
                                                  value:
                                                    description: Its value.
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              description: The URL to call.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          description: A path of the API server, such
                                            as /api/v1/namespaces.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      description: A ConfigMap, of which the variable
                                        has data and metadata.
                                      properties:
                                        name:
                                          description: The name of the ConfigMap.
                                          type: string
                                        namespace:
                                          description: Its namespace. A namespaced
                                            policy reads only its own, which is also
                                            the default.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      description: The data of a GlobalContextEntry.
                                        Only for a cluster-wide policy.
                                      properties:
                                        jmesPath:
                                          description: An expression that is applied
                                            to the data.
                                          type: string
                                        name:
                                          description: ENTRY, or ENTRY.PROJECTION.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      description: What a registry says of an image,
                                        such as its digest, its manifest and its configData.
                                      properties:
                                        imageRegistryCredentials:
                                          description: How to log in to the registry.
                                          properties:
                                            allowInsecureRegistry:
                                              description: Whether a registry at a
                                                public address may use plain HTTP.
                                              type: boolean
                                            providers:
                                              description: Any of default, amazon,
                                                azure, google and github. Only for
                                                a cluster-wide policy.
                                              items:
                                                type: string
                                              type: array
                                            secrets:
                                              description: Pull Secrets, as NAME in
                                                lintel's namespace or as NAMESPACE/NAME.
                                                A namespaced policy reads only its
                                                own.
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the image's data.
                                          type: string
                                        reference:
                                          description: The image.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      description: The name of the variable.
                                      type: string
                                    variable:
                                      description: A value that is written here, or
                                        computed from other variables.
                                      properties:
                                        default:
                                          description: The value if jmesPath fails
                                            or finds nothing.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression on value, or
                                            without that on the other variables.
                                          type: string
                                        value:
                                          description: The value, which may have variables.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              kind:
                                description: Their kind, with an optional /subresource.
                                type: string
                              name:
                                description: Their name. Wildcards work, and empty
                                  means all.
                                type: string
                              namespace:
                                description: Their namespace. Wildcards work, and
                                  empty means all.
                                type: string
                              preconditions:
                                description: Conditions of {key, operator, value}
                                  under any and all. Unless they hold, the target
                                  is left alone.
                                x-kubernetes-preserve-unknown-fields: true
                              selector:
                                description: Selects by the object's own labels.
                                x-kubernetes-preserve-unknown-fields: true
                              uid:
                                description: Accepted and ignored.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: The name of the rule, unique in its policy, of
                        at most 63 characters.
                      type: string
                    preconditions:
                      description: Conditions of {key, operator, value} under any
                        and all. Unless they hold, the rule is skipped.
                      x-kubernetes-preserve-unknown-fields: true
                    reportProperties:
                      additionalProperties:
                        type: string
                      description: Further properties for the rule's results in reports.
                        The values may have variables.
                      type: object
                    skipBackgroundRequests:
                      description: Whether lintel's own writes are kept from triggering
                        this rule. The default is true.
                      type: boolean
                    validate:
                      description: A check. Set one of pattern, anyPattern, deny,
                        foreach, podSecurity, assert, cel and manifests.
                      properties:
                        allowExistingViolations:
                          description: Whether an object that already failed the rule
                            may be updated. The default is true.
                          type: boolean
                        anyPattern:
                          description: Patterns of which at least one must match.
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        assert:
                          description: An assertion tree over object, oldObject, operation,
                            admissionInfo and namespaceLabels.
                          x-kubernetes-preserve-unknown-fields: true
                        cel:
                          description: Checks in CEL, as in a ValidatingAdmissionPolicy.
                          properties:
                            auditAnnotations:
                              description: Values that are added to the properties
                                of each result in reports.
                              items:
                                properties:
                                  key:
                                    description: The name of the property.
                                    type: string
                                  valueExpression:
                                    description: A CEL expression that gives a string.
                                      An empty one is left out.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            expressions:
                              description: Checks that must all be true.
                              items:
                                properties:
                                  expression:
                                    description: A CEL expression that is true for
                                      a good object.
                                    type: string
                                  message:
                                    description: What to say if it is false.
                                    type: string
                                  messageExpression:
                                    description: A CEL expression that gives the message,
                                      in place of message.
                                    type: string
                                  reason:
                                    description: Accepted and ignored.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            generate:
                              description: Accepted and ignored. lintel enforces the
                                rule itself, and writes no ValidatingAdmissionPolicy.
                              type: boolean
                            paramKind:
                              description: The kind of the objects that expressions
                                read as params.
                              properties:
                                apiVersion:
                                  description: The group and version of that kind.
                                  type: string
                                kind:
                                  description: The name of that kind.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            paramRef:
                              description: Which objects of paramKind to use. The
                                rule must pass for each.
                              properties:
                                name:
                                  description: The name of one object. Set this or
                                    selector.
                                  type: string
                                namespace:
                                  description: Their namespace. By default, the request's.
                                  type: string
                                parameterNotFoundAction:
                                  description: Allow or Deny, for when there is no
                                    such object.
                                  type: string
                                selector:
                                  description: Selects by the object's own labels.
                                  properties:
                                    matchExpressions:
                                      description: Requirements on labels, which must
                                        all hold.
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
                                      description: Labels that must all be present,
                                        with these values.
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            variables:
                              description: Named values, each computed when an expression
                                first reads variables.NAME.
                              items:
                                properties:
                                  expression:
                                    description: A CEL expression, which may read
                                      the variables before it.
                                    type: string
                                  name:
                                    description: The name of the variable.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        deny:
                          description: Fails if its conditions hold.
                          properties:
                            conditions:
                              description: Conditions of {key, operator, value} under
                                any and all. Without any, the rule always fails.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        failureAction:
                          description: Enforce denies the request, and Audit (the
                            default) only reports.
                          type: string
                        failureActionOverrides:
                          description: Other actions for some namespaces. The first
                            entry that fits counts.
                          items:
                            properties:
                              action:
                                description: Enforce or Audit.
                                type: string
                              namespaceSelector:
                                description: Selects by the labels of the object's
                                  namespace.
                                properties:
                                  matchExpressions:
                                    description: Requirements on labels, which must
                                      all hold.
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
                                    description: Labels that must all be present,
                                      with these values.
                                    type: object
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              namespaces:
                                description: Names with wildcards. Without them and
                                  without a selector, every namespace.
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        foreach:
                          description: Checks for each element of a list.
                          items:
                            properties:
                              anyPattern:
                                description: Patterns of which at least one must match.
                                items:
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              context:
                                description: Further variables. Each entry has a name
                                  and one source, and is loaded when it is first read.
                                items:
                                  properties:
                                    apiCall:
                                      description: A call to the API server or to
                                        another service. Set one of urlPath and service.
                                      properties:
                                        data:
                                          description: The fields of the JSON body
                                            of a POST.
                                          items:
                                            properties:
                                              key:
                                                description: The name of the field.
                                                type: string
                                              value:
                                                description: Its value.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          description: The value if the call fails.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the response.
                                          type: string
                                        method:
                                          description: GET (the default) or POST.
                                          type: string
                                        service:
                                          description: A service that answers with
                                            JSON.
                                          properties:
                                            caBundle:
                                              description: The CAs of the service's
                                                certificate, as PEM. By default, those
                                                of the system.
                                              type: string
                                            headers:
                                              description: Further HTTP headers.
                                              items:
                                                properties:
                                                  key:
                                                    description: The name of the header.
                                                    type: string
                                                  value:
                                                    description: Its value.
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              description: The URL to call.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          description: A path of the API server, such
                                            as /api/v1/namespaces.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      description: A ConfigMap, of which the variable
                                        has data and metadata.
                                      properties:
                                        name:
                                          description: The name of the ConfigMap.
                                          type: string
                                        namespace:
                                          description: Its namespace. A namespaced
                                            policy reads only its own, which is also
                                            the default.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      description: The data of a GlobalContextEntry.
                                        Only for a cluster-wide policy.
                                      properties:
                                        jmesPath:
                                          description: An expression that is applied
                                            to the data.
                                          type: string
                                        name:
                                          description: ENTRY, or ENTRY.PROJECTION.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      description: What a registry says of an image,
                                        such as its digest, its manifest and its configData.
                                      properties:
                                        imageRegistryCredentials:
                                          description: How to log in to the registry.
                                          properties:
                                            allowInsecureRegistry:
                                              description: Whether a registry at a
                                                public address may use plain HTTP.
                                              type: boolean
                                            providers:
                                              description: Any of default, amazon,
                                                azure, google and github. Only for
                                                a cluster-wide policy.
                                              items:
                                                type: string
                                              type: array
                                            secrets:
                                              description: Pull Secrets, as NAME in
                                                lintel's namespace or as NAMESPACE/NAME.
                                                A namespaced policy reads only its
                                                own.
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the image's data.
                                          type: string
                                        reference:
                                          description: The image.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      description: The name of the variable.
                                      type: string
                                    variable:
                                      description: A value that is written here, or
                                        computed from other variables.
                                      properties:
                                        default:
                                          description: The value if jmesPath fails
                                            or finds nothing.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression on value, or
                                            without that on the other variables.
                                          type: string
                                        value:
                                          description: The value, which may have variables.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              deny:
                                description: Fails if its conditions hold.
                                properties:
                                  conditions:
                                    description: Conditions of {key, operator, value}
                                      under any and all. Without any, the rule always
                                      fails.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              elementScope:
                                description: Whether patterns apply to the element
                                  and not to the object. By default they do if it
                                  is a map.
                                type: boolean
                              foreach:
                                description: Loops inside this one, with the same
                                  fields.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              list:
                                description: A JMESPath expression without braces.
                                  Each element is in the variables element and elementIndex.
                                type: string
                              pattern:
                                description: What the object must look like. Values
                                  may have wildcards and operators, and keys may have
                                  anchors.
                                x-kubernetes-preserve-unknown-fields: true
                              preconditions:
                                description: Conditions of {key, operator, value}
                                  under any and all. Unless they hold, the element
                                  is skipped.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        manifests:
                          description: The object must equal a YAML manifest that
                            the attestors signed.
                          properties:
                            annotationDomain:
                              description: The prefix of the annotations that hold
                                the signature. The default is cosign.sigstore.dev.
                              type: string
                            attestors:
                              description: Sets that must all hold. A set needs count
                                of its entries, by default all. An entry has keys,
                                certificates, keyless or a nested attestor.
                              items:
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            dryRun:
                              description: A second comparison, with what the API
                                server would store for the signed manifest.
                              properties:
                                enable:
                                  description: Whether to make it. lintel needs RBAC
                                    to create the kind.
                                  type: boolean
                                namespace:
                                  description: The namespace of the dry run. The default
                                    is the object's.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreFields:
                              description: Fields in which the object may differ from
                                its manifest.
                              items:
                                properties:
                                  fields:
                                    description: Dotted paths, with the wildcard *.
                                    items:
                                      type: string
                                    type: array
                                  objects:
                                    description: The objects that this is for. Without
                                      any, it is for all.
                                    items:
                                      properties:
                                        group:
                                          description: The API group, with wildcards.
                                          type: string
                                        kind:
                                          description: The kind, with wildcards.
                                          type: string
                                        name:
                                          description: The name, with wildcards.
                                          type: string
                                        namespace:
                                          description: The namespace, with wildcards.
                                          type: string
                                        version:
                                          description: The API version, with wildcards.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            repository:
                              description: An image that holds the signed YAML, in
                                place of the annotations.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        message:
                          description: What to say on a failure. It may have variables.
                          type: string
                        pattern:
                          description: What the object must look like. Values may
                            have wildcards and operators, and keys may have anchors.
                          x-kubernetes-preserve-unknown-fields: true
                        podSecurity:
                          description: Checks a Pod or a Pod template against the
                            Pod Security Standards.
                          properties:
                            exclude:
                              description: Violations that are allowed.
                              items:
                                properties:
                                  controlName:
                                    description: The name of a control, such as Capabilities
                                      or Host Ports.
                                    type: string
                                  images:
                                    description: With wildcards, the images whose
                                      containers may violate it. Without them, only
                                      the Pod's own fields may.
                                    items:
                                      type: string
                                    type: array
                                  restrictedField:
                                    description: The only field that may violate it,
                                      such as spec.containers[*].securityContext.privileged.
                                    type: string
                                  values:
                                    description: With wildcards, the values that restrictedField
                                      may have.
                                    items:
                                      type: string
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            level:
                              description: privileged, baseline or restricted.
                              type: string
                            version:
                              description: The version of the standards, such as v1.30.
                                The default is latest.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    verifyImages:
                      description: Checks of the signatures, attestations and digests
                        of images.
                      items:
                        properties:
                          additionalExtensions:
                            additionalProperties:
                              type: string
                            description: Deprecated. Use keyless in attestors.
                            type: object
                          annotations:
                            additionalProperties:
                              type: string
                            description: Deprecated. What a signature must hold, unless
                              its attestor has annotations.
                            type: object
                          attestations:
                            description: Statements that the image must have.
                            items:
                              properties:
                                attestors:
                                  description: Sets that must all hold. A set needs
                                    count of its entries, by default all. An entry
                                    has keys, certificates, keyless or a nested attestor.
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                conditions:
                                  description: Blocks of any and all that every statement
                                    of the type must meet. They see the predicate's
                                    fields, and image.
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                name:
                                  description: The name under which the attestation
                                    is read.
                                  type: string
                                predicateType:
                                  description: Deprecated. Use type.
                                  type: string
                                type:
                                  description: The in-toto predicate type, or for
                                    Notary the artifact type.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          attestors:
                            description: Sets that must all hold. A set needs count
                              of its entries, by default all. An entry has keys, certificates,
                              keyless or a nested attestor.
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          cosignOCI11:
                            description: Whether to look for cosign's signatures among
                              the referrers first.
                            type: boolean
                          failureAction:
                            description: Enforce denies the request, and Audit (the
                              default) only reports.
                            type: string
                          image:
                            description: Deprecated. Use imageReferences.
                            type: string
                          imageReferences:
                            description: The images that this entry is for, with the
                              wildcards * and ?. Beside a digest, the tag is ignored.
                            items:
                              type: string
                            type: array
                          imageRegistryCredentials:
                            description: How to log in to the registry.
                            properties:
                              allowInsecureRegistry:
                                description: Whether a registry at a public address
                                  may use plain HTTP.
                                type: boolean
                              providers:
                                description: Any of default, amazon, azure, google
                                  and github. Only for a cluster-wide policy.
                                items:
                                  type: string
                                type: array
                              secrets:
                                description: Pull Secrets, as NAME in lintel's namespace
                                  or as NAMESPACE/NAME. A namespaced policy reads
                                  only its own.
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          issuer:
                            description: Deprecated. Use keyless in attestors.
                            type: string
                          key:
                            description: Deprecated. Use keys in attestors.
                            type: string
                          mutateDigest:
                            description: Whether a tag is pinned to the digest that
                              was verified. The default is true.
                            type: boolean
                          repository:
                            description: Where the signatures are, if not beside the
                              image.
                            type: string
                          required:
                            description: Whether an image must have been verified.
                              The default is true.
                            type: boolean
                          roots:
                            description: Deprecated. Use keyless in attestors.
                            type: string
                          skipImageReferences:
                            description: Images among those that are not verified.
                            items:
                              type: string
                            type: array
                          subject:
                            description: Deprecated. Use keyless in attestors.
                            type: string
                          type:
                            description: Cosign (the default) for signatures at tags,
                              SigstoreBundle for what cosign 3 writes, or Notary.
                            type: string
                          useCache:
                            description: Whether an earlier verification of the same
                              digest counts. The default is true.
                            type: boolean
                          validate:
                            description: Conditions on the named attestations.
                            properties:
                              deny:
                                description: Fails if its conditions hold.
                                properties:
                                  conditions:
                                    description: Conditions of {key, operator, value}
                                      under any and all. Without any, the rule always
                                      fails.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              message:
                                description: What to say on a failure. It may have
                                  variables.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          verifyDigest:
                            description: Whether an image must have a digest. The
                              default is true.
                            type: boolean
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              schemaValidation:
                description: Accepted and ignored.
                type: boolean
              useServerSideApply:
                description: Whether generated objects are written by server-side
                  apply, which keeps the fields of other writers.
                type: boolean
              validationFailureAction:
                description: Deprecated. The default of each rule's validate.failureAction.
                type: string
              validationFailureActionOverrides:
                description: Deprecated. Overrides that come after each rule's validate.failureActionOverrides.
                items:
                  properties:
                    action:
                      description: Enforce or Audit.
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
                          description: Labels that must all be present, with these
                            values.
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    namespaces:
                      description: Names with wildcards. Without them and without
                        a selector, every namespace.
                      items:
                        type: string
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              webhookConfiguration:
                description: How the API server calls lintel for this policy.
                properties:
                  failurePolicy:
                    description: Fail (the default) denies a request on an error or
                      if lintel does not answer. Ignore admits it.
                    type: string
                  matchConditions:
                    description: CEL conditions that the API server checks before
                      it calls lintel. All must be true.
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
                  timeoutSeconds:
                    description: How long the API server waits for lintel, from 1
                      to 30. The default is 10.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              webhookTimeoutSeconds:
                description: Deprecated. Use webhookConfiguration.timeoutSeconds.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              autogen:
                description: What lintel derived for the controllers of Pods.
                properties:
                  rules:
                    description: The copies of Pod rules for Deployments, Jobs and
                      the like.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
              rulecount:
                description: How many rules of each type the policy has, without autogen
                  copies.
                properties:
                  generate:
                    description: The number of generate rules.
                    type: integer
                  mutate:
                    description: The number of mutate rules.
                    type: integer
                  validate:
                    description: The number of validate rules.
                    type: integer
                  verifyimages:
                    description: The number of verifyImages rules.
                    type: integer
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
    - jsonPath: .spec.admission
      name: Admission
      type: boolean
    - jsonPath: .spec.background
      name: Background
      type: boolean
    - jsonPath: .status.conditions[?(@.type == "Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.failurePolicy
      name: FAILURE POLICY
      priority: 1
      type: string
    - jsonPath: .status.rulecount.validate
      name: VALIDATE
      priority: 1
      type: integer
    - jsonPath: .status.rulecount.mutate
      name: MUTATE
      priority: 1
      type: integer
    - jsonPath: .status.rulecount.generate
      name: GENERATE
      priority: 1
      type: integer
    - jsonPath: .status.rulecount.verifyimages
      name: VERIFY IMAGES
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type == "Ready")].message
      name: Message
      type: string
    name: v2beta1
    schema:
      openAPIV3Schema:
        description: Rules that validate, mutate and generate objects in the policy's
          own namespace.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              admission:
                default: true
                description: Whether the rules apply to admission requests. The default
                  is true.
                type: boolean
              applyRules:
                description: All (the default), or One to stop after the first rule
                  that passes or fails.
                type: string
              background:
                default: true
                description: Whether existing objects are scanned for reports. The
                  default is true, and rules can then not read the requester.
                type: boolean
              emitWarning:
                description: Whether Audit failures and mutations are returned to
                  the requester as warnings.
                type: boolean
              failurePolicy:
                description: Deprecated. Use webhookConfiguration.failurePolicy.
                type: string
              generateExisting:
                description: Deprecated. The default of each rule's generate.generateExisting.
                type: boolean
              generateExistingOnPolicyUpdate:
                description: Removed, and refused. Use generate.generateExisting.
                type: boolean
              mutateExistingOnPolicyUpdate:
                description: Deprecated. The default of each rule's mutate.mutateExistingOnPolicyUpdate.
                type: boolean
              rules:
                description: The rules, in order. Each has exactly one of validate,
                  mutate, generate and verifyImages.
                items:
                  properties:
                    celPreconditions:
                      description: CEL conditions for a rule with validate.cel. Unless
                        all are true, the rule is skipped.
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
                    context:
                      description: Further variables. Each entry has a name and one
                        source, and is loaded when it is first read.
                      items:
                        properties:
                          apiCall:
                            description: A call to the API server or to another service.
                              Set one of urlPath and service.
                            properties:
                              data:
                                description: The fields of the JSON body of a POST.
                                items:
                                  properties:
                                    key:
                                      description: The name of the field.
                                      type: string
                                    value:
                                      description: Its value.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              default:
                                description: The value if the call fails.
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                description: An expression that is applied to the
                                  response.
                                type: string
                              method:
                                description: GET (the default) or POST.
                                type: string
                              service:
                                description: A service that answers with JSON.
                                properties:
                                  caBundle:
                                    description: The CAs of the service's certificate,
                                      as PEM. By default, those of the system.
                                    type: string
                                  headers:
                                    description: Further HTTP headers.
                                    items:
                                      properties:
                                        key:
                                          description: The name of the header.
                                          type: string
                                        value:
                                          description: Its value.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  url:
                                    description: The URL to call.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              urlPath:
                                description: A path of the API server, such as /api/v1/namespaces.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          configMap:
                            description: A ConfigMap, of which the variable has data
                              and metadata.
                            properties:
                              name:
                                description: The name of the ConfigMap.
                                type: string
                              namespace:
                                description: Its namespace. A namespaced policy reads
                                  only its own, which is also the default.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          globalReference:
                            description: The data of a GlobalContextEntry. Only for
                              a cluster-wide policy.
                            properties:
                              jmesPath:
                                description: An expression that is applied to the
                                  data.
                                type: string
                              name:
                                description: ENTRY, or ENTRY.PROJECTION.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          imageRegistry:
                            description: What a registry says of an image, such as
                              its digest, its manifest and its configData.
                            properties:
                              imageRegistryCredentials:
                                description: How to log in to the registry.
                                properties:
                                  allowInsecureRegistry:
                                    description: Whether a registry at a public address
                                      may use plain HTTP.
                                    type: boolean
                                  providers:
                                    description: Any of default, amazon, azure, google
                                      and github. Only for a cluster-wide policy.
                                    items:
                                      type: string
                                    type: array
                                  secrets:
                                    description: Pull Secrets, as NAME in lintel's
                                      namespace or as NAMESPACE/NAME. A namespaced
                                      policy reads only its own.
                                    items:
                                      type: string
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                description: An expression that is applied to the
                                  image's data.
                                type: string
                              reference:
                                description: The image.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          name:
                            description: The name of the variable.
                            type: string
                          variable:
                            description: A value that is written here, or computed
                              from other variables.
                            properties:
                              default:
                                description: The value if jmesPath fails or finds
                                  nothing.
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                description: An expression on value, or without that
                                  on the other variables.
                                type: string
                              value:
                                description: The value, which may have variables.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    exclude:
                      description: Which objects and requesters are left out, although
                        they match.
                      properties:
                        all:
                          description: Filters that must all match.
                          items:
                            properties:
                              clusterRoles:
                                description: ClusterRoles of which the requester must
                                  have one, in the whole cluster or in the request's
                                  namespace.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: A filter on the object. All fields that
                                  are set must match.
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    description: Annotations that the object must
                                      have. Wildcards work in keys and values.
                                    type: object
                                  kinds:
                                    description: Each is Kind, version/Kind or group/version/Kind,
                                      with an optional /subresource. Wildcards work.
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    description: Deprecated. Use names.
                                    type: string
                                  names:
                                    description: Names, with the wildcards * and ?.
                                    items:
                                      type: string
                                    type: array
                                  namespaceSelector:
                                    description: Selects by the labels of the object's
                                      namespace.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  namespaces:
                                    description: Names of namespaces, with the wildcards
                                      * and ?.
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    description: Any of CREATE, UPDATE, DELETE and
                                      CONNECT. By default, all that suit the rule's
                                      type.
                                    items:
                                      type: string
                                    type: array
                                  selector:
                                    description: Selects by the object's own labels.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                description: Roles, each as namespace:name, of which
                                  the requester must have one.
                                items:
                                  type: string
                                type: array
                              subjects:
                                description: Users, groups and ServiceAccounts, of
                                  which the requester must be one.
                                items:
                                  properties:
                                    apiGroup:
                                      description: Accepted and ignored.
                                      type: string
                                    kind:
                                      description: User, Group or ServiceAccount.
                                      type: string
                                    name:
                                      description: The name of the subject. Wildcards
                                        work.
                                      type: string
                                    namespace:
                                      description: The namespace of a ServiceAccount.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Filters of which at least one must match.
                          items:
                            properties:
                              clusterRoles:
                                description: ClusterRoles of which the requester must
                                  have one, in the whole cluster or in the request's
                                  namespace.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: A filter on the object. All fields that
                                  are set must match.
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    description: Annotations that the object must
                                      have. Wildcards work in keys and values.
                                    type: object
                                  kinds:
                                    description: Each is Kind, version/Kind or group/version/Kind,
                                      with an optional /subresource. Wildcards work.
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    description: Deprecated. Use names.
                                    type: string
                                  names:
                                    description: Names, with the wildcards * and ?.
                                    items:
                                      type: string
                                    type: array
                                  namespaceSelector:
                                    description: Selects by the labels of the object's
                                      namespace.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  namespaces:
                                    description: Names of namespaces, with the wildcards
                                      * and ?.
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    description: Any of CREATE, UPDATE, DELETE and
                                      CONNECT. By default, all that suit the rule's
                                      type.
                                    items:
                                      type: string
                                    type: array
                                  selector:
                                    description: Selects by the object's own labels.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                description: Roles, each as namespace:name, of which
                                  the requester must have one.
                                items:
                                  type: string
                                type: array
                              subjects:
                                description: Users, groups and ServiceAccounts, of
                                  which the requester must be one.
                                items:
                                  properties:
                                    apiGroup:
                                      description: Accepted and ignored.
                                      type: string
                                    kind:
                                      description: User, Group or ServiceAccount.
                                      type: string
                                    name:
                                      description: The name of the subject. Wildcards
                                        work.
                                      type: string
                                    namespace:
                                      description: The namespace of a ServiceAccount.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        clusterRoles:
                          description: ClusterRoles of which the requester must have
                            one, in the whole cluster or in the request's namespace.
                          items:
                            type: string
                          type: array
                        resources:
                          description: A filter on the object. All fields that are
                            set must match.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Annotations that the object must have.
                                Wildcards work in keys and values.
                              type: object
                            kinds:
                              description: Each is Kind, version/Kind or group/version/Kind,
                                with an optional /subresource. Wildcards work.
                              items:
                                type: string
                              type: array
                            name:
                              description: Deprecated. Use names.
                              type: string
                            names:
                              description: Names, with the wildcards * and ?.
                              items:
                                type: string
                              type: array
                            namespaceSelector:
                              description: Selects by the labels of the object's namespace.
                              properties:
                                matchExpressions:
                                  description: Requirements on labels, which must
                                    all hold.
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
                                  description: Labels that must all be present, with
                                    these values.
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            namespaces:
                              description: Names of namespaces, with the wildcards
                                * and ?.
                              items:
                                type: string
                              type: array
                            operations:
                              description: Any of CREATE, UPDATE, DELETE and CONNECT.
                                By default, all that suit the rule's type.
                              items:
                                type: string
                              type: array
                            selector:
                              description: Selects by the object's own labels.
                              properties:
                                matchExpressions:
                                  description: Requirements on labels, which must
                                    all hold.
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
                                  description: Labels that must all be present, with
                                    these values.
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        roles:
                          description: Roles, each as namespace:name, of which the
                            requester must have one.
                          items:
                            type: string
                          type: array
                        subjects:
                          description: Users, groups and ServiceAccounts, of which
                            the requester must be one.
                          items:
                            properties:
                              apiGroup:
                                description: Accepted and ignored.
                                type: string
                              kind:
                                description: User, Group or ServiceAccount.
                                type: string
                              name:
                                description: The name of the subject. Wildcards work.
                                type: string
                              namespace:
                                description: The namespace of a ServiceAccount.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    generate:
                      description: Creates objects after a trigger is stored. Set
                        one of data, clone, cloneList and foreach.
                      properties:
                        apiVersion:
                          description: The group and version of the generated object.
                          type: string
                        clone:
                          description: An object of the same kind to copy.
                          properties:
                            name:
                              description: The name of the source.
                              type: string
                            namespace:
                              description: The namespace of the source.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        cloneList:
                          description: Several objects to copy under their own names.
                          properties:
                            kinds:
                              description: Their kinds, each as apiVersion/Kind.
                              items:
                                type: string
                              type: array
                            namespace:
                              description: The namespace of the sources. It must be
                                empty for cluster-scoped kinds.
                              type: string
                            selector:
                              description: Selects by the object's own labels.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        data:
                          description: The content of the generated object, which
                            may have variables.
                          x-kubernetes-preserve-unknown-fields: true
                        foreach:
                          description: Generates objects for each element of a list.
                          items:
                            properties:
                              apiVersion:
                                description: The group and version of the generated
                                  object.
                                type: string
                              clone:
                                description: An object of the same kind to copy.
                                properties:
                                  name:
                                    description: The name of the source.
                                    type: string
                                  namespace:
                                    description: The namespace of the source.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              cloneList:
                                description: Several objects to copy under their own
                                  names.
                                properties:
                                  kinds:
                                    description: Their kinds, each as apiVersion/Kind.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: The namespace of the sources. It
                                      must be empty for cluster-scoped kinds.
                                    type: string
                                  selector:
                                    description: Selects by the object's own labels.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              context:
                                description: Further variables. Each entry has a name
                                  and one source, and is loaded when it is first read.
                                items:
                                  properties:
                                    apiCall:
                                      description: A call to the API server or to
                                        another service. Set one of urlPath and service.
                                      properties:
                                        data:
                                          description: The fields of the JSON body
                                            of a POST.
                                          items:
                                            properties:
                                              key:
                                                description: The name of the field.
                                                type: string
                                              value:
                                                description: Its value.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          description: The value if the call fails.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the response.
                                          type: string
                                        method:
                                          description: GET (the default) or POST.
                                          type: string
                                        service:
                                          description: A service that answers with
                                            JSON.
                                          properties:
                                            caBundle:
                                              description: The CAs of the service's
                                                certificate, as PEM. By default, those
                                                of the system.
                                              type: string
                                            headers:
                                              description: Further HTTP headers.
                                              items:
                                                properties:
                                                  key:
                                                    description: The name of the header.
                                                    type: string
                                                  value:
                                                    description: Its value.
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              description: The URL to call.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          description: A path of the API server, such
                                            as /api/v1/namespaces.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      description: A ConfigMap, of which the variable
                                        has data and metadata.
                                      properties:
                                        name:
                                          description: The name of the ConfigMap.
                                          type: string
                                        namespace:
                                          description: Its namespace. A namespaced
                                            policy reads only its own, which is also
                                            the default.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      description: The data of a GlobalContextEntry.
                                        Only for a cluster-wide policy.
                                      properties:
                                        jmesPath:
                                          description: An expression that is applied
                                            to the data.
                                          type: string
                                        name:
                                          description: ENTRY, or ENTRY.PROJECTION.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      description: What a registry says of an image,
                                        such as its digest, its manifest and its configData.
                                      properties:
                                        imageRegistryCredentials:
                                          description: How to log in to the registry.
                                          properties:
                                            allowInsecureRegistry:
                                              description: Whether a registry at a
                                                public address may use plain HTTP.
                                              type: boolean
                                            providers:
                                              description: Any of default, amazon,
                                                azure, google and github. Only for
                                                a cluster-wide policy.
                                              items:
                                                type: string
                                              type: array
                                            secrets:
                                              description: Pull Secrets, as NAME in
                                                lintel's namespace or as NAMESPACE/NAME.
                                                A namespaced policy reads only its
                                                own.
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the image's data.
                                          type: string
                                        reference:
                                          description: The image.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      description: The name of the variable.
                                      type: string
                                    variable:
                                      description: A value that is written here, or
                                        computed from other variables.
                                      properties:
                                        default:
                                          description: The value if jmesPath fails
                                            or finds nothing.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression on value, or
                                            without that on the other variables.
                                          type: string
                                        value:
                                          description: The value, which may have variables.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              data:
                                description: The content of the generated object,
                                  which may have variables.
                                x-kubernetes-preserve-unknown-fields: true
                              kind:
                                description: The kind of the generated object.
                                type: string
                              list:
                                description: A JMESPath expression without braces.
                                  Each element is in the variables element and elementIndex.
                                type: string
                              name:
                                description: The name of the generated object.
                                type: string
                              namespace:
                                description: The namespace of the generated object.
                                  It must be empty for a cluster-scoped kind.
                                type: string
                              preconditions:
                                description: Conditions of {key, operator, value}
                                  under any and all. Unless they hold, the element
                                  is skipped.
                                x-kubernetes-preserve-unknown-fields: true
                              uid:
                                description: Accepted and ignored.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        generateExisting:
                          description: Whether the rule also runs for the triggers
                            that exist already.
                          type: boolean
                        kind:
                          description: The kind of the generated object.
                          type: string
                        name:
                          description: The name of the generated object.
                          type: string
                        namespace:
                          description: The namespace of the generated object. It must
                            be empty for a cluster-scoped kind.
                          type: string
                        orphanDownstreamOnPolicyDelete:
                          description: true keeps synchronized objects when the rule
                            is deleted, and false deletes them. If unset, only clones
                            are kept.
                          type: boolean
                        synchronize:
                          description: Whether generated objects are restored, follow
                            their source, and are deleted with their trigger.
                          type: boolean
                        uid:
                          description: Accepted and ignored.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    imageExtractors:
                      additionalProperties:
                        items:
                          properties:
                            jmesPath:
                              description: An expression that turns the field's text
                                into an image reference.
                              type: string
                            key:
                              description: The field whose value names each image
                                under that key.
                              type: string
                            name:
                              description: The key under images. The default is custom.
                              type: string
                            path:
                              description: The path to the image or to the map that
                                holds it, with slashes. A * is every item.
                              type: string
                            value:
                              description: The field that holds the image, if path
                                ends at a map.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      description: By kind, where a custom resource has its images,
                        for the variable images.
                      type: object
                    match:
                      description: Which objects and requesters this is for. Set one
                        of any and all.
                      properties:
                        all:
                          description: Filters that must all match.
                          items:
                            properties:
                              clusterRoles:
                                description: ClusterRoles of which the requester must
                                  have one, in the whole cluster or in the request's
                                  namespace.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: A filter on the object. All fields that
                                  are set must match.
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    description: Annotations that the object must
                                      have. Wildcards work in keys and values.
                                    type: object
                                  kinds:
                                    description: Each is Kind, version/Kind or group/version/Kind,
                                      with an optional /subresource. Wildcards work.
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    description: Deprecated. Use names.
                                    type: string
                                  names:
                                    description: Names, with the wildcards * and ?.
                                    items:
                                      type: string
                                    type: array
                                  namespaceSelector:
                                    description: Selects by the labels of the object's
                                      namespace.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  namespaces:
                                    description: Names of namespaces, with the wildcards
                                      * and ?.
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    description: Any of CREATE, UPDATE, DELETE and
                                      CONNECT. By default, all that suit the rule's
                                      type.
                                    items:
                                      type: string
                                    type: array
                                  selector:
                                    description: Selects by the object's own labels.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                description: Roles, each as namespace:name, of which
                                  the requester must have one.
                                items:
                                  type: string
                                type: array
                              subjects:
                                description: Users, groups and ServiceAccounts, of
                                  which the requester must be one.
                                items:
                                  properties:
                                    apiGroup:
                                      description: Accepted and ignored.
                                      type: string
                                    kind:
                                      description: User, Group or ServiceAccount.
                                      type: string
                                    name:
                                      description: The name of the subject. Wildcards
                                        work.
                                      type: string
                                    namespace:
                                      description: The namespace of a ServiceAccount.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Filters of which at least one must match.
                          items:
                            properties:
                              clusterRoles:
                                description: ClusterRoles of which the requester must
                                  have one, in the whole cluster or in the request's
                                  namespace.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: A filter on the object. All fields that
                                  are set must match.
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    description: Annotations that the object must
                                      have. Wildcards work in keys and values.
                                    type: object
                                  kinds:
                                    description: Each is Kind, version/Kind or group/version/Kind,
                                      with an optional /subresource. Wildcards work.
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    description: Deprecated. Use names.
                                    type: string
                                  names:
                                    description: Names, with the wildcards * and ?.
                                    items:
                                      type: string
                                    type: array
                                  namespaceSelector:
                                    description: Selects by the labels of the object's
                                      namespace.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  namespaces:
                                    description: Names of namespaces, with the wildcards
                                      * and ?.
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    description: Any of CREATE, UPDATE, DELETE and
                                      CONNECT. By default, all that suit the rule's
                                      type.
                                    items:
                                      type: string
                                    type: array
                                  selector:
                                    description: Selects by the object's own labels.
                                    properties:
                                      matchExpressions:
                                        description: Requirements on labels, which
                                          must all hold.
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
                                        description: Labels that must all be present,
                                          with these values.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                description: Roles, each as namespace:name, of which
                                  the requester must have one.
                                items:
                                  type: string
                                type: array
                              subjects:
                                description: Users, groups and ServiceAccounts, of
                                  which the requester must be one.
                                items:
                                  properties:
                                    apiGroup:
                                      description: Accepted and ignored.
                                      type: string
                                    kind:
                                      description: User, Group or ServiceAccount.
                                      type: string
                                    name:
                                      description: The name of the subject. Wildcards
                                        work.
                                      type: string
                                    namespace:
                                      description: The namespace of a ServiceAccount.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        clusterRoles:
                          description: ClusterRoles of which the requester must have
                            one, in the whole cluster or in the request's namespace.
                          items:
                            type: string
                          type: array
                        resources:
                          description: A filter on the object. All fields that are
                            set must match.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Annotations that the object must have.
                                Wildcards work in keys and values.
                              type: object
                            kinds:
                              description: Each is Kind, version/Kind or group/version/Kind,
                                with an optional /subresource. Wildcards work.
                              items:
                                type: string
                              type: array
                            name:
                              description: Deprecated. Use names.
                              type: string
                            names:
                              description: Names, with the wildcards * and ?.
                              items:
                                type: string
                              type: array
                            namespaceSelector:
                              description: Selects by the labels of the object's namespace.
                              properties:
                                matchExpressions:
                                  description: Requirements on labels, which must
                                    all hold.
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
                                  description: Labels that must all be present, with
                                    these values.
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            namespaces:
                              description: Names of namespaces, with the wildcards
                                * and ?.
                              items:
                                type: string
                              type: array
                            operations:
                              description: Any of CREATE, UPDATE, DELETE and CONNECT.
                                By default, all that suit the rule's type.
                              items:
                                type: string
                              type: array
                            selector:
                              description: Selects by the object's own labels.
                              properties:
                                matchExpressions:
                                  description: Requirements on labels, which must
                                    all hold.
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
                                  description: Labels that must all be present, with
                                    these values.
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        roles:
                          description: Roles, each as namespace:name, of which the
                            requester must have one.
                          items:
                            type: string
                          type: array
                        subjects:
                          description: Users, groups and ServiceAccounts, of which
                            the requester must be one.
                          items:
                            properties:
                              apiGroup:
                                description: Accepted and ignored.
                                type: string
                              kind:
                                description: User, Group or ServiceAccount.
                                type: string
                              name:
                                description: The name of the subject. Wildcards work.
                                type: string
                              namespace:
                                description: The namespace of a ServiceAccount.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    mutate:
                      description: A change. Set one of patchStrategicMerge, patchesJson6902
                        and foreach.
                      properties:
                        foreach:
                          description: Patches for each element of a list.
                          items:
                            properties:
                              context:
                                description: Further variables. Each entry has a name
                                  and one source, and is loaded when it is first read.
                                items:
                                  properties:
                                    apiCall:
                                      description: A call to the API server or to
                                        another service. Set one of urlPath and service.
                                      properties:
                                        data:
                                          description: The fields of the JSON body
                                            of a POST.
                                          items:
                                            properties:
                                              key:
                                                description: The name of the field.
                                                type: string
                                              value:
                                                description: Its value.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          description: The value if the call fails.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the response.
                                          type: string
                                        method:
                                          description: GET (the default) or POST.
                                          type: string
                                        service:
                                          description: A service that answers with
                                            JSON.
                                          properties:
                                            caBundle:
                                              description: The CAs of the service's
                                                certificate, as PEM. By default, those
                                                of the system.
                                              type: string
                                            headers:
                                              description: Further HTTP headers.
                                              items:
                                                properties:
                                                  key:
                                                    description: The name of the header.
                                                    type: string
                                                  value:
                                                    description: Its value.
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              description: The URL to call.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          description: A path of the API server, such
                                            as /api/v1/namespaces.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      description: A ConfigMap, of which the variable
                                        has data and metadata.
                                      properties:
                                        name:
                                          description: The name of the ConfigMap.
                                          type: string
                                        namespace:
                                          description: Its namespace. A namespaced
                                            policy reads only its own, which is also
                                            the default.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      description: The data of a GlobalContextEntry.
                                        Only for a cluster-wide policy.
                                      properties:
                                        jmesPath:
                                          description: An expression that is applied
                                            to the data.
                                          type: string
                                        name:
                                          description: ENTRY, or ENTRY.PROJECTION.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      description: What a registry says of an image,
                                        such as its digest, its manifest and its configData.
                                      properties:
                                        imageRegistryCredentials:
                                          description: How to log in to the registry.
                                          properties:
                                            allowInsecureRegistry:
                                              description: Whether a registry at a
                                                public address may use plain HTTP.
                                              type: boolean
                                            providers:
                                              description: Any of default, amazon,
                                                azure, google and github. Only for
                                                a cluster-wide policy.
                                              items:
                                                type: string
                                              type: array
                                            secrets:
                                              description: Pull Secrets, as NAME in
                                                lintel's namespace or as NAMESPACE/NAME.
                                                A namespaced policy reads only its
                                                own.
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the image's data.
                                          type: string
                                        reference:
                                          description: The image.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      description: The name of the variable.
                                      type: string
                                    variable:
                                      description: A value that is written here, or
                                        computed from other variables.
                                      properties:
                                        default:
                                          description: The value if jmesPath fails
                                            or finds nothing.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression on value, or
                                            without that on the other variables.
                                          type: string
                                        value:
                                          description: The value, which may have variables.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              foreach:
                                description: Loops inside this one, with the same
                                  fields.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              list:
                                description: A JMESPath expression without braces.
                                  Each element is in the variables element and elementIndex.
                                type: string
                              order:
                                description: Ascending or Descending.
                                type: string
                              patchStrategicMerge:
                                description: A part of an object, which is merged
                                  into it. Keys may have anchors, such as +(key) to
                                  add if absent.
                                x-kubernetes-preserve-unknown-fields: true
                              patchesJson6902:
                                description: A JSON Patch, as the YAML text of a list
                                  of operations.
                                type: string
                              preconditions:
                                description: Conditions of {key, operator, value}
                                  under any and all. Unless they hold, the element
                                  is skipped.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        mutateExistingOnPolicyUpdate:
                          description: Whether the rule also runs for existing triggers,
                            when the policy is created or changed.
                          type: boolean
                        patchStrategicMerge:
                          description: A part of an object, which is merged into it.
                            Keys may have anchors, such as +(key) to add if absent.
                          x-kubernetes-preserve-unknown-fields: true
                        patchesJson6902:
                          description: A JSON Patch, as the YAML text of a list of
                            operations.
                          type: string
                        targets:
                          description: Stored objects to patch in the background,
                            in place of the request's. Each is in the variable target.
                          items:
                            properties:
                              apiVersion:
                                description: The group and version of the targets.
                                type: string
                              context:
                                description: Further variables. Each entry has a name
                                  and one source, and is loaded when it is first read.
                                items:
                                  properties:
                                    apiCall:
                                      description: A call to the API server or to
                                        another service. Set one of urlPath and service.
                                      properties:
                                        data:
                                          description: The fields of the JSON body
                                            of a POST.
                                          items:
                                            properties:
                                              key:
                                                description: The name of the field.
                                                type: string
                                              value:
                                                description: Its value.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          description: The value if the call fails.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the response.
                                          type: string
                                        method:
                                          description: GET (the default) or POST.
                                          type: string
                                        service:
                                          description: A service that answers with
                                            JSON.
                                          properties:
                                            caBundle:
                                              description: The CAs of the service's
                                                certificate, as PEM. By default, those
                                                of the system.
                                              type: string
                                            headers:
                                              description: Further HTTP headers.
                                              items:
                                                properties:
                                                  key:
                                                    description: The name of the header.
                                                    type: string
                                                  value:
                                                    description: Its value.
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              description: The URL to call.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          description: A path of the API server, such
                                            as /api/v1/namespaces.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      description: A ConfigMap, of which the variable
                                        has data and metadata.
                                      properties:
                                        name:
                                          description: The name of the ConfigMap.
                                          type: string
                                        namespace:
                                          description: Its namespace. A namespaced
                                            policy reads only its own, which is also
                                            the default.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      description: The data of a GlobalContextEntry.
                                        Only for a cluster-wide policy.
                                      properties:
                                        jmesPath:
                                          description: An expression that is applied
                                            to the data.
                                          type: string
                                        name:
                                          description: ENTRY, or ENTRY.PROJECTION.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      description: What a registry says of an image,
                                        such as its digest, its manifest and its configData.
                                      properties:
                                        imageRegistryCredentials:
                                          description: How to log in to the registry.
                                          properties:
                                            allowInsecureRegistry:
                                              description: Whether a registry at a
                                                public address may use plain HTTP.
                                              type: boolean
                                            providers:
                                              description: Any of default, amazon,
                                                azure, google and github. Only for
                                                a cluster-wide policy.
                                              items:
                                                type: string
                                              type: array
                                            secrets:
                                              description: Pull Secrets, as NAME in
                                                lintel's namespace or as NAMESPACE/NAME.
                                                A namespaced policy reads only its
                                                own.
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the image's data.
                                          type: string
                                        reference:
                                          description: The image.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      description: The name of the variable.
                                      type: string
                                    variable:
                                      description: A value that is written here, or
                                        computed from other variables.
                                      properties:
                                        default:
                                          description: The value if jmesPath fails
                                            or finds nothing.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression on value, or
                                            without that on the other variables.
                                          type: string
                                        value:
                                          description: The value, which may have variables.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              kind:
                                description: Their kind, with an optional /subresource.
                                type: string
                              name:
                                description: Their name. Wildcards work, and empty
                                  means all.
                                type: string
                              namespace:
                                description: Their namespace. Wildcards work, and
                                  empty means all.
                                type: string
                              preconditions:
                                description: Conditions of {key, operator, value}
                                  under any and all. Unless they hold, the target
                                  is left alone.
                                x-kubernetes-preserve-unknown-fields: true
                              selector:
                                description: Selects by the object's own labels.
                                x-kubernetes-preserve-unknown-fields: true
                              uid:
                                description: Accepted and ignored.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: The name of the rule, unique in its policy, of
                        at most 63 characters.
                      type: string
                    preconditions:
                      description: Conditions of {key, operator, value} under any
                        and all. Unless they hold, the rule is skipped.
                      x-kubernetes-preserve-unknown-fields: true
                    reportProperties:
                      additionalProperties:
                        type: string
                      description: Further properties for the rule's results in reports.
                        The values may have variables.
                      type: object
                    skipBackgroundRequests:
                      description: Whether lintel's own writes are kept from triggering
                        this rule. The default is true.
                      type: boolean
                    validate:
                      description: A check. Set one of pattern, anyPattern, deny,
                        foreach, podSecurity, assert, cel and manifests.
                      properties:
                        allowExistingViolations:
                          description: Whether an object that already failed the rule
                            may be updated. The default is true.
                          type: boolean
                        anyPattern:
                          description: Patterns of which at least one must match.
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        assert:
                          description: An assertion tree over object, oldObject, operation,
                            admissionInfo and namespaceLabels.
                          x-kubernetes-preserve-unknown-fields: true
                        cel:
                          description: Checks in CEL, as in a ValidatingAdmissionPolicy.
                          properties:
                            auditAnnotations:
                              description: Values that are added to the properties
                                of each result in reports.
                              items:
                                properties:
                                  key:
                                    description: The name of the property.
                                    type: string
                                  valueExpression:
                                    description: A CEL expression that gives a string.
                                      An empty one is left out.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            expressions:
                              description: Checks that must all be true.
                              items:
                                properties:
                                  expression:
                                    description: A CEL expression that is true for
                                      a good object.
                                    type: string
                                  message:
                                    description: What to say if it is false.
                                    type: string
                                  messageExpression:
                                    description: A CEL expression that gives the message,
                                      in place of message.
                                    type: string
                                  reason:
                                    description: Accepted and ignored.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            generate:
                              description: Accepted and ignored. lintel enforces the
                                rule itself, and writes no ValidatingAdmissionPolicy.
                              type: boolean
                            paramKind:
                              description: The kind of the objects that expressions
                                read as params.
                              properties:
                                apiVersion:
                                  description: The group and version of that kind.
                                  type: string
                                kind:
                                  description: The name of that kind.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            paramRef:
                              description: Which objects of paramKind to use. The
                                rule must pass for each.
                              properties:
                                name:
                                  description: The name of one object. Set this or
                                    selector.
                                  type: string
                                namespace:
                                  description: Their namespace. By default, the request's.
                                  type: string
                                parameterNotFoundAction:
                                  description: Allow or Deny, for when there is no
                                    such object.
                                  type: string
                                selector:
                                  description: Selects by the object's own labels.
                                  properties:
                                    matchExpressions:
                                      description: Requirements on labels, which must
                                        all hold.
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
                                      description: Labels that must all be present,
                                        with these values.
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            variables:
                              description: Named values, each computed when an expression
                                first reads variables.NAME.
                              items:
                                properties:
                                  expression:
                                    description: A CEL expression, which may read
                                      the variables before it.
                                    type: string
                                  name:
                                    description: The name of the variable.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        deny:
                          description: Fails if its conditions hold.
                          properties:
                            conditions:
                              description: Conditions of {key, operator, value} under
                                any and all. Without any, the rule always fails.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        failureAction:
                          description: Enforce denies the request, and Audit (the
                            default) only reports.
                          type: string
                        failureActionOverrides:
                          description: Other actions for some namespaces. The first
                            entry that fits counts.
                          items:
                            properties:
                              action:
                                description: Enforce or Audit.
                                type: string
                              namespaceSelector:
                                description: Selects by the labels of the object's
                                  namespace.
                                properties:
                                  matchExpressions:
                                    description: Requirements on labels, which must
                                      all hold.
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
                                    description: Labels that must all be present,
                                      with these values.
                                    type: object
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              namespaces:
                                description: Names with wildcards. Without them and
                                  without a selector, every namespace.
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        foreach:
                          description: Checks for each element of a list.
                          items:
                            properties:
                              anyPattern:
                                description: Patterns of which at least one must match.
                                items:
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              context:
                                description: Further variables. Each entry has a name
                                  and one source, and is loaded when it is first read.
                                items:
                                  properties:
                                    apiCall:
                                      description: A call to the API server or to
                                        another service. Set one of urlPath and service.
                                      properties:
                                        data:
                                          description: The fields of the JSON body
                                            of a POST.
                                          items:
                                            properties:
                                              key:
                                                description: The name of the field.
                                                type: string
                                              value:
                                                description: Its value.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          description: The value if the call fails.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the response.
                                          type: string
                                        method:
                                          description: GET (the default) or POST.
                                          type: string
                                        service:
                                          description: A service that answers with
                                            JSON.
                                          properties:
                                            caBundle:
                                              description: The CAs of the service's
                                                certificate, as PEM. By default, those
                                                of the system.
                                              type: string
                                            headers:
                                              description: Further HTTP headers.
                                              items:
                                                properties:
                                                  key:
                                                    description: The name of the header.
                                                    type: string
                                                  value:
                                                    description: Its value.
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              description: The URL to call.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          description: A path of the API server, such
                                            as /api/v1/namespaces.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      description: A ConfigMap, of which the variable
                                        has data and metadata.
                                      properties:
                                        name:
                                          description: The name of the ConfigMap.
                                          type: string
                                        namespace:
                                          description: Its namespace. A namespaced
                                            policy reads only its own, which is also
                                            the default.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      description: The data of a GlobalContextEntry.
                                        Only for a cluster-wide policy.
                                      properties:
                                        jmesPath:
                                          description: An expression that is applied
                                            to the data.
                                          type: string
                                        name:
                                          description: ENTRY, or ENTRY.PROJECTION.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      description: What a registry says of an image,
                                        such as its digest, its manifest and its configData.
                                      properties:
                                        imageRegistryCredentials:
                                          description: How to log in to the registry.
                                          properties:
                                            allowInsecureRegistry:
                                              description: Whether a registry at a
                                                public address may use plain HTTP.
                                              type: boolean
                                            providers:
                                              description: Any of default, amazon,
                                                azure, google and github. Only for
                                                a cluster-wide policy.
                                              items:
                                                type: string
                                              type: array
                                            secrets:
                                              description: Pull Secrets, as NAME in
                                                lintel's namespace or as NAMESPACE/NAME.
                                                A namespaced policy reads only its
                                                own.
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression that is applied
                                            to the image's data.
                                          type: string
                                        reference:
                                          description: The image.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      description: The name of the variable.
                                      type: string
                                    variable:
                                      description: A value that is written here, or
                                        computed from other variables.
                                      properties:
                                        default:
                                          description: The value if jmesPath fails
                                            or finds nothing.
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          description: An expression on value, or
                                            without that on the other variables.
                                          type: string
                                        value:
                                          description: The value, which may have variables.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              deny:
                                description: Fails if its conditions hold.
                                properties:
                                  conditions:
                                    description: Conditions of {key, operator, value}
                                      under any and all. Without any, the rule always
                                      fails.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              elementScope:
                                description: Whether patterns apply to the element
                                  and not to the object. By default they do if it
                                  is a map.
                                type: boolean
                              foreach:
                                description: Loops inside this one, with the same
                                  fields.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              list:
                                description: A JMESPath expression without braces.
                                  Each element is in the variables element and elementIndex.
                                type: string
                              pattern:
                                description: What the object must look like. Values
                                  may have wildcards and operators, and keys may have
                                  anchors.
                                x-kubernetes-preserve-unknown-fields: true
                              preconditions:
                                description: Conditions of {key, operator, value}
                                  under any and all. Unless they hold, the element
                                  is skipped.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        manifests:
                          description: The object must equal a YAML manifest that
                            the attestors signed.
                          properties:
                            annotationDomain:
                              description: The prefix of the annotations that hold
                                the signature. The default is cosign.sigstore.dev.
                              type: string
                            attestors:
                              description: Sets that must all hold. A set needs count
                                of its entries, by default all. An entry has keys,
                                certificates, keyless or a nested attestor.
                              items:
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            dryRun:
                              description: A second comparison, with what the API
                                server would store for the signed manifest.
                              properties:
                                enable:
                                  description: Whether to make it. lintel needs RBAC
                                    to create the kind.
                                  type: boolean
                                namespace:
                                  description: The namespace of the dry run. The default
                                    is the object's.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreFields:
                              description: Fields in which the object may differ from
                                its manifest.
                              items:
                                properties:
                                  fields:
                                    description: Dotted paths, with the wildcard *.
                                    items:
                                      type: string
                                    type: array
                                  objects:
                                    description: The objects that this is for. Without
                                      any, it is for all.
                                    items:
                                      properties:
                                        group:
                                          description: The API group, with wildcards.
                                          type: string
                                        kind:
                                          description: The kind, with wildcards.
                                          type: string
                                        name:
                                          description: The name, with wildcards.
                                          type: string
                                        namespace:
                                          description: The namespace, with wildcards.
                                          type: string
                                        version:
                                          description: The API version, with wildcards.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            repository:
                              description: An image that holds the signed YAML, in
                                place of the annotations.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        message:
                          description: What to say on a failure. It may have variables.
                          type: string
                        pattern:
                          description: What the object must look like. Values may
                            have wildcards and operators, and keys may have anchors.
                          x-kubernetes-preserve-unknown-fields: true
                        podSecurity:
                          description: Checks a Pod or a Pod template against the
                            Pod Security Standards.
                          properties:
                            exclude:
                              description: Violations that are allowed.
                              items:
                                properties:
                                  controlName:
                                    description: The name of a control, such as Capabilities
                                      or Host Ports.
                                    type: string
                                  images:
                                    description: With wildcards, the images whose
                                      containers may violate it. Without them, only
                                      the Pod's own fields may.
                                    items:
                                      type: string
                                    type: array
                                  restrictedField:
                                    description: The only field that may violate it,
                                      such as spec.containers[*].securityContext.privileged.
                                    type: string
                                  values:
                                    description: With wildcards, the values that restrictedField
                                      may have.
                                    items:
                                      type: string
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            level:
                              description: privileged, baseline or restricted.
                              type: string
                            version:
                              description: The version of the standards, such as v1.30.
                                The default is latest.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    verifyImages:
                      description: Checks of the signatures, attestations and digests
                        of images.
                      items:
                        properties:
                          additionalExtensions:
                            additionalProperties:
                              type: string
                            description: Deprecated. Use keyless in attestors.
                            type: object
                          annotations:
                            additionalProperties:
                              type: string
                            description: Deprecated. What a signature must hold, unless
                              its attestor has annotations.
                            type: object
                          attestations:
                            description: Statements that the image must have.
                            items:
                              properties:
                                attestors:
                                  description: Sets that must all hold. A set needs
                                    count of its entries, by default all. An entry
                                    has keys, certificates, keyless or a nested attestor.
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                conditions:
                                  description: Blocks of any and all that every statement
                                    of the type must meet. They see the predicate's
                                    fields, and image.
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                name:
                                  description: The name under which the attestation
                                    is read.
                                  type: string
                                predicateType:
                                  description: Deprecated. Use type.
                                  type: string
                                type:
                                  description: The in-toto predicate type, or for
                                    Notary the artifact type.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          attestors:
                            description: Sets that must all hold. A set needs count
                              of its entries, by default all. An entry has keys, certificates,
                              keyless or a nested attestor.
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          cosignOCI11:
                            description: Whether to look for cosign's signatures among
                              the referrers first.
                            type: boolean
                          failureAction:
                            description: Enforce denies the request, and Audit (the
                              default) only reports.
                            type: string
                          image:
                            description: Deprecated. Use imageReferences.
                            type: string
                          imageReferences:
                            description: The images that this entry is for, with the
                              wildcards * and ?. Beside a digest, the tag is ignored.
                            items:
                              type: string
                            type: array
                          imageRegistryCredentials:
                            description: How to log in to the registry.
                            properties:
                              allowInsecureRegistry:
                                description: Whether a registry at a public address
                                  may use plain HTTP.
                                type: boolean
                              providers:
                                description: Any of default, amazon, azure, google
                                  and github. Only for a cluster-wide policy.
                                items:
                                  type: string
                                type: array
                              secrets:
                                description: Pull Secrets, as NAME in lintel's namespace
                                  or as NAMESPACE/NAME. A namespaced policy reads
                                  only its own.
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          issuer:
                            description: Deprecated. Use keyless in attestors.
                            type: string
                          key:
                            description: Deprecated. Use keys in attestors.
                            type: string
                          mutateDigest:
                            description: Whether a tag is pinned to the digest that
                              was verified. The default is true.
                            type: boolean
                          repository:
                            description: Where the signatures are, if not beside the
                              image.
                            type: string
                          required:
                            description: Whether an image must have been verified.
                              The default is true.
                            type: boolean
                          roots:
                            description: Deprecated. Use keyless in attestors.
                            type: string
                          skipImageReferences:
                            description: Images among those that are not verified.
                            items:
                              type: string
                            type: array
                          subject:
                            description: Deprecated. Use keyless in attestors.
                            type: string
                          type:
                            description: Cosign (the default) for signatures at tags,
                              SigstoreBundle for what cosign 3 writes, or Notary.
                            type: string
                          useCache:
                            description: Whether an earlier verification of the same
                              digest counts. The default is true.
                            type: boolean
                          validate:
                            description: Conditions on the named attestations.
                            properties:
                              deny:
                                description: Fails if its conditions hold.
                                properties:
                                  conditions:
                                    description: Conditions of {key, operator, value}
                                      under any and all. Without any, the rule always
                                      fails.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              message:
                                description: What to say on a failure. It may have
                                  variables.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          verifyDigest:
                            description: Whether an image must have a digest. The
                              default is true.
                            type: boolean
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              schemaValidation:
                description: Accepted and ignored.
                type: boolean
              useServerSideApply:
                description: Whether generated objects are written by server-side
                  apply, which keeps the fields of other writers.
                type: boolean
              validationFailureAction:
                description: Deprecated. The default of each rule's validate.failureAction.
                type: string
              validationFailureActionOverrides:
                description: Deprecated. Overrides that come after each rule's validate.failureActionOverrides.
                items:
                  properties:
                    action:
                      description: Enforce or Audit.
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
                          description: Labels that must all be present, with these
                            values.
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    namespaces:
                      description: Names with wildcards. Without them and without
                        a selector, every namespace.
                      items:
                        type: string
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              webhookConfiguration:
                description: How the API server calls lintel for this policy.
                properties:
                  failurePolicy:
                    description: Fail (the default) denies a request on an error or
                      if lintel does not answer. Ignore admits it.
                    type: string
                  matchConditions:
                    description: CEL conditions that the API server checks before
                      it calls lintel. All must be true.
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
                  timeoutSeconds:
                    description: How long the API server waits for lintel, from 1
                      to 30. The default is 10.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              webhookTimeoutSeconds:
                description: Deprecated. Use webhookConfiguration.timeoutSeconds.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state that lintel last observed. Only lintel writes it.
            properties:
              autogen:
                description: What lintel derived for the controllers of Pods.
                properties:
                  rules:
                    description: The copies of Pod rules for Deployments, Jobs and
                      the like.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
              rulecount:
                description: How many rules of each type the policy has, without autogen
                  copies.
                properties:
                  generate:
                    description: The number of generate rules.
                    type: integer
                  mutate:
                    description: The number of mutate rules.
                    type: integer
                  validate:
                    description: The number of validate rules.
                    type: integer
                  verifyimages:
                    description: The number of verifyImages rules.
                    type: integer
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
