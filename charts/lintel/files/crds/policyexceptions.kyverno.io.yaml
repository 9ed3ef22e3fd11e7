# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: policyexceptions.kyverno.io
spec:
  group: kyverno.io
  names:
    categories:
    - kyverno
    kind: PolicyException
    plural: policyexceptions
    shortNames:
    - polex
    singular: policyexception
  scope: Namespaced
  versions:
  - name: v2
    schema:
      openAPIV3Schema:
        description: Exempts some objects from a policy. It counts only in a namespace
          that the operator has named.
        properties:
          spec:
            description: Which policies are lifted, and for what.
            properties:
              background:
                description: Whether background scans honour the exception. The default
                  is true.
                type: boolean
              conditions:
                description: Conditions of {key, operator, value} under any and all,
                  which must hold as well.
                x-kubernetes-preserve-unknown-fields: true
              exceptions:
                description: The policies and rules that are lifted.
                items:
                  properties:
                    policyName:
                      description: The exact name of a ClusterPolicy, or namespace/name
                        of a Policy.
                      type: string
                    ruleNames:
                      description: Names with wildcards. They must also cover the
                        autogen copies.
                      items:
                        type: string
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
              podSecurity:
                description: If set, only these violations of a podSecurity rule are
                  allowed.
                items:
                  properties:
                    controlName:
                      description: The name of a control, such as Capabilities or
                        Host Ports.
                      type: string
                    images:
                      description: With wildcards, the images whose containers may
                        violate it. Without them, only the Pod's own fields may.
                      items:
                        type: string
                      type: array
                    restrictedField:
                      description: The only field that may violate it, such as spec.containers[*].securityContext.privileged.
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: lintel writes none.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
  - name: v2beta1
    schema:
      openAPIV3Schema:
        description: Exempts some objects from a policy. It counts only in a namespace
          that the operator has named.
        properties:
          spec:
            description: Which policies are lifted, and for what.
            properties:
              background:
                description: Whether background scans honour the exception. The default
                  is true.
                type: boolean
              conditions:
                description: Conditions of {key, operator, value} under any and all,
                  which must hold as well.
                x-kubernetes-preserve-unknown-fields: true
              exceptions:
                description: The policies and rules that are lifted.
                items:
                  properties:
                    policyName:
                      description: The exact name of a ClusterPolicy, or namespace/name
                        of a Policy.
                      type: string
                    ruleNames:
                      description: Names with wildcards. They must also cover the
                        autogen copies.
                      items:
                        type: string
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
              podSecurity:
                description: If set, only these violations of a podSecurity rule are
                  allowed.
                items:
                  properties:
                    controlName:
                      description: The name of a control, such as Capabilities or
                        Host Ports.
                      type: string
                    images:
                      description: With wildcards, the images whose containers may
                        violate it. Without them, only the Pod's own fields may.
                      items:
                        type: string
                      type: array
                    restrictedField:
                      description: The only field that may violate it, such as spec.containers[*].securityContext.privileged.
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: lintel writes none.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: false
