# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: cleanuppolicies.kyverno.io
spec:
  group: kyverno.io
  names:
    categories:
    - kyverno
    kind: CleanupPolicy
    plural: cleanuppolicies
    shortNames:
    - cleanpol
    singular: cleanuppolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastExecutionTime
      name: Last Run
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v2
    schema:
      openAPIV3Schema:
        description: Deletes matching objects in the policy's own namespace, on a
          schedule.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              conditions:
                description: Conditions of {key, operator, value} under any and all,
                  on the variable target. An object is deleted if they hold.
                x-kubernetes-preserve-unknown-fields: true
              context:
                description: Further variables. Each entry has a name and one source,
                  and is loaded when it is first read.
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
                          description: An expression that is applied to the response.
                          type: string
                        method:
                          description: GET (the default) or POST.
                          type: string
                        service:
                          description: A service that answers with JSON.
                          properties:
                            caBundle:
                              description: The CAs of the service's certificate, as
                                PEM. By default, those of the system.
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
                      description: A ConfigMap, of which the variable has data and
                        metadata.
                      properties:
                        name:
                          description: The name of the ConfigMap.
                          type: string
                        namespace:
                          description: Its namespace. A namespaced policy reads only
                            its own, which is also the default.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    globalReference:
                      description: The data of a GlobalContextEntry. Only for a cluster-wide
                        policy.
                      properties:
                        jmesPath:
                          description: An expression that is applied to the data.
                          type: string
                        name:
                          description: ENTRY, or ENTRY.PROJECTION.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    imageRegistry:
                      description: What a registry says of an image, such as its digest,
                        its manifest and its configData.
                      properties:
                        imageRegistryCredentials:
                          description: How to log in to the registry.
                          properties:
                            allowInsecureRegistry:
                              description: Whether a registry at a public address
                                may use plain HTTP.
                              type: boolean
                            providers:
                              description: Any of default, amazon, azure, google and
                                github. Only for a cluster-wide policy.
                              items:
                                type: string
                              type: array
                            secrets:
                              description: Pull Secrets, as NAME in lintel's namespace
                                or as NAMESPACE/NAME. A namespaced policy reads only
                                its own.
                              items:
                                type: string
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        jmesPath:
                          description: An expression that is applied to the image's
                            data.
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
                      description: A value that is written here, or computed from
                        other variables.
                      properties:
                        default:
                          description: The value if jmesPath fails or finds nothing.
                          x-kubernetes-preserve-unknown-fields: true
                        jmesPath:
                          description: An expression on value, or without that on
                            the other variables.
                          type: string
                        value:
                          description: The value, which may have variables.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deletionPropagationPolicy:
                description: What happens to dependents. Foreground, Background or
                  Orphan; by default, as the kind has it.
                type: string
              exclude:
                description: Which objects and requesters are left out, although they
                  match.
                properties:
                  all:
                    description: Filters that must all match.
                    items:
                      properties:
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
                    type: array
                  any:
                    description: Filters of which at least one must match.
                    items:
                      properties:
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
                    type: array
                  clusterRoles:
                    description: ClusterRoles of which the requester must have one,
                      in the whole cluster or in the request's namespace.
                    items:
                      type: string
                    type: array
                  resources:
                    description: A filter on the object. All fields that are set must
                      match.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations that the object must have. Wildcards
                          work in keys and values.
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
                        description: Names of namespaces, with the wildcards * and
                          ?.
                        items:
                          type: string
                        type: array
                      operations:
                        description: Any of CREATE, UPDATE, DELETE and CONNECT. By
                          default, all that suit the rule's type.
                        items:
                          type: string
                        type: array
                      selector:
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
                            description: Labels that must all be present, with these
                              values.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  roles:
                    description: Roles, each as namespace:name, of which the requester
                      must have one.
                    items:
                      type: string
                    type: array
                  subjects:
                    description: Users, groups and ServiceAccounts, of which the requester
                      must be one.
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
              match:
                description: Which objects and requesters this is for. Set one of
                  any and all.
                properties:
                  all:
                    description: Filters that must all match.
                    items:
                      properties:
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
                    type: array
                  any:
                    description: Filters of which at least one must match.
                    items:
                      properties:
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
                    type: array
                  clusterRoles:
                    description: ClusterRoles of which the requester must have one,
                      in the whole cluster or in the request's namespace.
                    items:
                      type: string
                    type: array
                  resources:
                    description: A filter on the object. All fields that are set must
                      match.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations that the object must have. Wildcards
                          work in keys and values.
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
                        description: Names of namespaces, with the wildcards * and
                          ?.
                        items:
                          type: string
                        type: array
                      operations:
                        description: Any of CREATE, UPDATE, DELETE and CONNECT. By
                          default, all that suit the rule's type.
                        items:
                          type: string
                        type: array
                      selector:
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
                            description: Labels that must all be present, with these
                              values.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  roles:
                    description: Roles, each as namespace:name, of which the requester
                      must have one.
                    items:
                      type: string
                    type: array
                  subjects:
                    description: Users, groups and ServiceAccounts, of which the requester
                      must be one.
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
              schedule:
                description: When to delete, as five cron fields in UTC, such as "0
                  3 * * *".
                type: string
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
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastExecutionTime
      name: Last Run
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v2beta1
    schema:
      openAPIV3Schema:
        description: Deletes matching objects in the policy's own namespace, on a
          schedule.
        properties:
          spec:
            description: What the policy applies to, and what it does.
            properties:
              conditions:
                description: Conditions of {key, operator, value} under any and all,
                  on the variable target. An object is deleted if they hold.
                x-kubernetes-preserve-unknown-fields: true
              context:
                description: Further variables. Each entry has a name and one source,
                  and is loaded when it is first read.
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
                          description: An expression that is applied to the response.
                          type: string
                        method:
                          description: GET (the default) or POST.
                          type: string
                        service:
                          description: A service that answers with JSON.
                          properties:
                            caBundle:
                              description: The CAs of the service's certificate, as
                                PEM. By default, those of the system.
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
                      description: A ConfigMap, of which the variable has data and
                        metadata.
                      properties:
                        name:
                          description: The name of the ConfigMap.
                          type: string
                        namespace:
                          description: Its namespace. A namespaced policy reads only
                            its own, which is also the default.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    globalReference:
                      description: The data of a GlobalContextEntry. Only for a cluster-wide
                        policy.
                      properties:
                        jmesPath:
                          description: An expression that is applied to the data.
                          type: string
                        name:
                          description: ENTRY, or ENTRY.PROJECTION.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    imageRegistry:
                      description: What a registry says of an image, such as its digest,
                        its manifest and its configData.
                      properties:
                        imageRegistryCredentials:
                          description: How to log in to the registry.
                          properties:
                            allowInsecureRegistry:
                              description: Whether a registry at a public address
                                may use plain HTTP.
                              type: boolean
                            providers:
                              description: Any of default, amazon, azure, google and
                                github. Only for a cluster-wide policy.
                              items:
                                type: string
                              type: array
                            secrets:
                              description: Pull Secrets, as NAME in lintel's namespace
                                or as NAMESPACE/NAME. A namespaced policy reads only
                                its own.
                              items:
                                type: string
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        jmesPath:
                          description: An expression that is applied to the image's
                            data.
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
                      description: A value that is written here, or computed from
                        other variables.
                      properties:
                        default:
                          description: The value if jmesPath fails or finds nothing.
                          x-kubernetes-preserve-unknown-fields: true
                        jmesPath:
                          description: An expression on value, or without that on
                            the other variables.
                          type: string
                        value:
                          description: The value, which may have variables.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deletionPropagationPolicy:
                description: What happens to dependents. Foreground, Background or
                  Orphan; by default, as the kind has it.
                type: string
              exclude:
                description: Which objects and requesters are left out, although they
                  match.
                properties:
                  all:
                    description: Filters that must all match.
                    items:
                      properties:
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
                    type: array
                  any:
                    description: Filters of which at least one must match.
                    items:
                      properties:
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
                    type: array
                  clusterRoles:
                    description: ClusterRoles of which the requester must have one,
                      in the whole cluster or in the request's namespace.
                    items:
                      type: string
                    type: array
                  resources:
                    description: A filter on the object. All fields that are set must
                      match.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations that the object must have. Wildcards
                          work in keys and values.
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
                        description: Names of namespaces, with the wildcards * and
                          ?.
                        items:
                          type: string
                        type: array
                      operations:
                        description: Any of CREATE, UPDATE, DELETE and CONNECT. By
                          default, all that suit the rule's type.
                        items:
                          type: string
                        type: array
                      selector:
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
                            description: Labels that must all be present, with these
                              values.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  roles:
                    description: Roles, each as namespace:name, of which the requester
                      must have one.
                    items:
                      type: string
                    type: array
                  subjects:
                    description: Users, groups and ServiceAccounts, of which the requester
                      must be one.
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
              match:
                description: Which objects and requesters this is for. Set one of
                  any and all.
                properties:
                  all:
                    description: Filters that must all match.
                    items:
                      properties:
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
                    type: array
                  any:
                    description: Filters of which at least one must match.
                    items:
                      properties:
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
                    type: array
                  clusterRoles:
                    description: ClusterRoles of which the requester must have one,
                      in the whole cluster or in the request's namespace.
                    items:
                      type: string
                    type: array
                  resources:
                    description: A filter on the object. All fields that are set must
                      match.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations that the object must have. Wildcards
                          work in keys and values.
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
                        description: Names of namespaces, with the wildcards * and
                          ?.
                        items:
                          type: string
                        type: array
                      operations:
                        description: Any of CREATE, UPDATE, DELETE and CONNECT. By
                          default, all that suit the rule's type.
                        items:
                          type: string
                        type: array
                      selector:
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
                            description: Labels that must all be present, with these
                              values.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  roles:
                    description: Roles, each as namespace:name, of which the requester
                      must have one.
                    items:
                      type: string
                    type: array
                  subjects:
                    description: Users, groups and ServiceAccounts, of which the requester
                      must be one.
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
              schedule:
                description: When to delete, as five cron fields in UTC, such as "0
                  3 * * *".
                type: string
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
