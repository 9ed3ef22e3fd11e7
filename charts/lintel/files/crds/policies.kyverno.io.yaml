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
        properties:
          spec:
            properties:
              admission:
                default: true
                type: boolean
              applyRules:
                type: string
              background:
                default: true
                type: boolean
              emitWarning:
                type: boolean
              failurePolicy:
                type: string
              generateExisting:
                type: boolean
              generateExistingOnPolicyUpdate:
                type: boolean
              mutateExistingOnPolicyUpdate:
                type: boolean
              rules:
                items:
                  properties:
                    celPreconditions:
                      items:
                        properties:
                          expression:
                            type: string
                          name:
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    context:
                      items:
                        properties:
                          apiCall:
                            properties:
                              data:
                                items:
                                  properties:
                                    key:
                                      type: string
                                    value:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              default:
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                type: string
                              method:
                                type: string
                              service:
                                properties:
                                  caBundle:
                                    type: string
                                  headers:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        value:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  url:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              urlPath:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          configMap:
                            properties:
                              name:
                                type: string
                              namespace:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          globalReference:
                            properties:
                              jmesPath:
                                type: string
                              name:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          imageRegistry:
                            properties:
                              imageRegistryCredentials:
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                type: string
                              reference:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          name:
                            type: string
                          variable:
                            properties:
                              default:
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                type: string
                              value:
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    exclude:
                      properties:
                        all:
                          items:
                            properties:
                              clusterRoles:
                                items:
                                  type: string
                                type: array
                              resources:
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  kinds:
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    type: string
                                  names:
                                    items:
                                      type: string
                                    type: array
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
                                  namespaces:
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    items:
                                      type: string
                                    type: array
                                  selector:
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
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                items:
                                  type: string
                                type: array
                              subjects:
                                items:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          items:
                            properties:
                              clusterRoles:
                                items:
                                  type: string
                                type: array
                              resources:
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  kinds:
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    type: string
                                  names:
                                    items:
                                      type: string
                                    type: array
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
                                  namespaces:
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    items:
                                      type: string
                                    type: array
                                  selector:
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
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                items:
                                  type: string
                                type: array
                              subjects:
                                items:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        clusterRoles:
                          items:
                            type: string
                          type: array
                        resources:
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              type: object
                            kinds:
                              items:
                                type: string
                              type: array
                            name:
                              type: string
                            names:
                              items:
                                type: string
                              type: array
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
                            namespaces:
                              items:
                                type: string
                              type: array
                            operations:
                              items:
                                type: string
                              type: array
                            selector:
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
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        roles:
                          items:
                            type: string
                          type: array
                        subjects:
                          items:
                            properties:
                              apiGroup:
                                type: string
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    generate:
                      properties:
                        apiVersion:
                          type: string
                        clone:
                          properties:
                            name:
                              type: string
                            namespace:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        cloneList:
                          properties:
                            kinds:
                              items:
                                type: string
                              type: array
                            namespace:
                              type: string
                            selector:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        context:
                          items:
                            properties:
                              apiCall:
                                properties:
                                  data:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        value:
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  default:
                                    x-kubernetes-preserve-unknown-fields: true
                                  jmesPath:
                                    type: string
                                  method:
                                    type: string
                                  service:
                                    properties:
                                      caBundle:
                                        type: string
                                      headers:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            value:
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      url:
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  urlPath:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              configMap:
                                properties:
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              globalReference:
                                properties:
                                  jmesPath:
                                    type: string
                                  name:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              imageRegistry:
                                properties:
                                  imageRegistryCredentials:
                                    x-kubernetes-preserve-unknown-fields: true
                                  jmesPath:
                                    type: string
                                  reference:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              name:
                                type: string
                              variable:
                                properties:
                                  default:
                                    x-kubernetes-preserve-unknown-fields: true
                                  jmesPath:
                                    type: string
                                  value:
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        data:
                          x-kubernetes-preserve-unknown-fields: true
                        foreach:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        generateExisting:
                          type: boolean
                        kind:
                          type: string
                        list:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        orphanDownstreamOnPolicyDelete:
                          type: boolean
                        preconditions:
                          x-kubernetes-preserve-unknown-fields: true
                        synchronize:
                          type: boolean
                        uid:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    imageExtractors:
                      additionalProperties:
                        items:
                          properties:
                            jmesPath:
                              type: string
                            key:
                              type: string
                            name:
                              type: string
                            path:
                              type: string
                            value:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      type: object
                    match:
                      properties:
                        all:
                          items:
                            properties:
                              clusterRoles:
                                items:
                                  type: string
                                type: array
                              resources:
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  kinds:
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    type: string
                                  names:
                                    items:
                                      type: string
                                    type: array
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
                                  namespaces:
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    items:
                                      type: string
                                    type: array
                                  selector:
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
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                items:
                                  type: string
                                type: array
                              subjects:
                                items:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          items:
                            properties:
                              clusterRoles:
                                items:
                                  type: string
                                type: array
                              resources:
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  kinds:
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    type: string
                                  names:
                                    items:
                                      type: string
                                    type: array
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
                                  namespaces:
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    items:
                                      type: string
                                    type: array
                                  selector:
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
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                items:
                                  type: string
                                type: array
                              subjects:
                                items:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        clusterRoles:
                          items:
                            type: string
                          type: array
                        resources:
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              type: object
                            kinds:
                              items:
                                type: string
                              type: array
                            name:
                              type: string
                            names:
                              items:
                                type: string
                              type: array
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
                            namespaces:
                              items:
                                type: string
                              type: array
                            operations:
                              items:
                                type: string
                              type: array
                            selector:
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
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        roles:
                          items:
                            type: string
                          type: array
                        subjects:
                          items:
                            properties:
                              apiGroup:
                                type: string
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    mutate:
                      properties:
                        foreach:
                          items:
                            properties:
                              context:
                                items:
                                  properties:
                                    apiCall:
                                      properties:
                                        data:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              value:
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        method:
                                          type: string
                                        service:
                                          properties:
                                            caBundle:
                                              type: string
                                            headers:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  value:
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      properties:
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      properties:
                                        jmesPath:
                                          type: string
                                        name:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      properties:
                                        imageRegistryCredentials:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        reference:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      type: string
                                    variable:
                                      properties:
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        value:
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              foreach:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              list:
                                type: string
                              order:
                                type: string
                              patchStrategicMerge:
                                x-kubernetes-preserve-unknown-fields: true
                              patchesJson6902:
                                type: string
                              preconditions:
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        mutateExistingOnPolicyUpdate:
                          type: boolean
                        patchStrategicMerge:
                          x-kubernetes-preserve-unknown-fields: true
                        patchesJson6902:
                          type: string
                        targets:
                          items:
                            properties:
                              apiVersion:
                                type: string
                              context:
                                items:
                                  properties:
                                    apiCall:
                                      properties:
                                        data:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              value:
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        method:
                                          type: string
                                        service:
                                          properties:
                                            caBundle:
                                              type: string
                                            headers:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  value:
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      properties:
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      properties:
                                        jmesPath:
                                          type: string
                                        name:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      properties:
                                        imageRegistryCredentials:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        reference:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      type: string
                                    variable:
                                      properties:
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        value:
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                              preconditions:
                                x-kubernetes-preserve-unknown-fields: true
                              selector:
                                x-kubernetes-preserve-unknown-fields: true
                              uid:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      type: string
                    preconditions:
                      x-kubernetes-preserve-unknown-fields: true
                    reportProperties:
                      additionalProperties:
                        type: string
                      type: object
                    skipBackgroundRequests:
                      type: boolean
                    validate:
                      properties:
                        allowExistingViolations:
                          type: boolean
                        anyPattern:
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        assert:
                          x-kubernetes-preserve-unknown-fields: true
                        cel:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        deny:
                          properties:
                            conditions:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        failureAction:
                          type: string
                        failureActionOverrides:
                          items:
                            properties:
                              action:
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
                              namespaces:
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        foreach:
                          items:
                            properties:
                              anyPattern:
                                items:
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              context:
                                items:
                                  properties:
                                    apiCall:
                                      properties:
                                        data:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              value:
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        method:
                                          type: string
                                        service:
                                          properties:
                                            caBundle:
                                              type: string
                                            headers:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  value:
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      properties:
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      properties:
                                        jmesPath:
                                          type: string
                                        name:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      properties:
                                        imageRegistryCredentials:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        reference:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      type: string
                                    variable:
                                      properties:
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        value:
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              deny:
                                properties:
                                  conditions:
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              elementScope:
                                type: boolean
                              foreach:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              list:
                                type: string
                              pattern:
                                x-kubernetes-preserve-unknown-fields: true
                              preconditions:
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        manifests:
                          x-kubernetes-preserve-unknown-fields: true
                        message:
                          type: string
                        pattern:
                          x-kubernetes-preserve-unknown-fields: true
                        podSecurity:
                          properties:
                            exclude:
                              items:
                                properties:
                                  controlName:
                                    type: string
                                  images:
                                    items:
                                      type: string
                                    type: array
                                  restrictedField:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            level:
                              type: string
                            version:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    verifyImages:
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              schemaValidation:
                type: boolean
              useServerSideApply:
                type: boolean
              validationFailureAction:
                type: string
              validationFailureActionOverrides:
                items:
                  properties:
                    action:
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
                    namespaces:
                      items:
                        type: string
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              webhookConfiguration:
                properties:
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
                  timeoutSeconds:
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              webhookTimeoutSeconds:
                type: integer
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
        properties:
          spec:
            properties:
              admission:
                default: true
                type: boolean
              applyRules:
                type: string
              background:
                default: true
                type: boolean
              emitWarning:
                type: boolean
              failurePolicy:
                type: string
              generateExisting:
                type: boolean
              generateExistingOnPolicyUpdate:
                type: boolean
              mutateExistingOnPolicyUpdate:
                type: boolean
              rules:
                items:
                  properties:
                    celPreconditions:
                      items:
                        properties:
                          expression:
                            type: string
                          name:
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    context:
                      items:
                        properties:
                          apiCall:
                            properties:
                              data:
                                items:
                                  properties:
                                    key:
                                      type: string
                                    value:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              default:
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                type: string
                              method:
                                type: string
                              service:
                                properties:
                                  caBundle:
                                    type: string
                                  headers:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        value:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  url:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              urlPath:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          configMap:
                            properties:
                              name:
                                type: string
                              namespace:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          globalReference:
                            properties:
                              jmesPath:
                                type: string
                              name:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          imageRegistry:
                            properties:
                              imageRegistryCredentials:
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                type: string
                              reference:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          name:
                            type: string
                          variable:
                            properties:
                              default:
                                x-kubernetes-preserve-unknown-fields: true
                              jmesPath:
                                type: string
                              value:
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    exclude:
                      properties:
                        all:
                          items:
                            properties:
                              clusterRoles:
                                items:
                                  type: string
                                type: array
                              resources:
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  kinds:
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    type: string
                                  names:
                                    items:
                                      type: string
                                    type: array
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
                                  namespaces:
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    items:
                                      type: string
                                    type: array
                                  selector:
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
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                items:
                                  type: string
                                type: array
                              subjects:
                                items:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          items:
                            properties:
                              clusterRoles:
                                items:
                                  type: string
                                type: array
                              resources:
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  kinds:
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    type: string
                                  names:
                                    items:
                                      type: string
                                    type: array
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
                                  namespaces:
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    items:
                                      type: string
                                    type: array
                                  selector:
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
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                items:
                                  type: string
                                type: array
                              subjects:
                                items:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        clusterRoles:
                          items:
                            type: string
                          type: array
                        resources:
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              type: object
                            kinds:
                              items:
                                type: string
                              type: array
                            name:
                              type: string
                            names:
                              items:
                                type: string
                              type: array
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
                            namespaces:
                              items:
                                type: string
                              type: array
                            operations:
                              items:
                                type: string
                              type: array
                            selector:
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
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        roles:
                          items:
                            type: string
                          type: array
                        subjects:
                          items:
                            properties:
                              apiGroup:
                                type: string
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    generate:
                      properties:
                        apiVersion:
                          type: string
                        clone:
                          properties:
                            name:
                              type: string
                            namespace:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        cloneList:
                          properties:
                            kinds:
                              items:
                                type: string
                              type: array
                            namespace:
                              type: string
                            selector:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        context:
                          items:
                            properties:
                              apiCall:
                                properties:
                                  data:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        value:
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  default:
                                    x-kubernetes-preserve-unknown-fields: true
                                  jmesPath:
                                    type: string
                                  method:
                                    type: string
                                  service:
                                    properties:
                                      caBundle:
                                        type: string
                                      headers:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            value:
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      url:
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  urlPath:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              configMap:
                                properties:
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              globalReference:
                                properties:
                                  jmesPath:
                                    type: string
                                  name:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              imageRegistry:
                                properties:
                                  imageRegistryCredentials:
                                    x-kubernetes-preserve-unknown-fields: true
                                  jmesPath:
                                    type: string
                                  reference:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              name:
                                type: string
                              variable:
                                properties:
                                  default:
                                    x-kubernetes-preserve-unknown-fields: true
                                  jmesPath:
                                    type: string
                                  value:
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        data:
                          x-kubernetes-preserve-unknown-fields: true
                        foreach:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        generateExisting:
                          type: boolean
                        kind:
                          type: string
                        list:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        orphanDownstreamOnPolicyDelete:
                          type: boolean
                        preconditions:
                          x-kubernetes-preserve-unknown-fields: true
                        synchronize:
                          type: boolean
                        uid:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    imageExtractors:
                      additionalProperties:
                        items:
                          properties:
                            jmesPath:
                              type: string
                            key:
                              type: string
                            name:
                              type: string
                            path:
                              type: string
                            value:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      type: object
                    match:
                      properties:
                        all:
                          items:
                            properties:
                              clusterRoles:
                                items:
                                  type: string
                                type: array
                              resources:
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  kinds:
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    type: string
                                  names:
                                    items:
                                      type: string
                                    type: array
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
                                  namespaces:
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    items:
                                      type: string
                                    type: array
                                  selector:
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
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                items:
                                  type: string
                                type: array
                              subjects:
                                items:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          items:
                            properties:
                              clusterRoles:
                                items:
                                  type: string
                                type: array
                              resources:
                                properties:
                                  annotations:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  kinds:
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    type: string
                                  names:
                                    items:
                                      type: string
                                    type: array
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
                                  namespaces:
                                    items:
                                      type: string
                                    type: array
                                  operations:
                                    items:
                                      type: string
                                    type: array
                                  selector:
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
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              roles:
                                items:
                                  type: string
                                type: array
                              subjects:
                                items:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        clusterRoles:
                          items:
                            type: string
                          type: array
                        resources:
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              type: object
                            kinds:
                              items:
                                type: string
                              type: array
                            name:
                              type: string
                            names:
                              items:
                                type: string
                              type: array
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
                            namespaces:
                              items:
                                type: string
                              type: array
                            operations:
                              items:
                                type: string
                              type: array
                            selector:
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
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        roles:
                          items:
                            type: string
                          type: array
                        subjects:
                          items:
                            properties:
                              apiGroup:
                                type: string
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    mutate:
                      properties:
                        foreach:
                          items:
                            properties:
                              context:
                                items:
                                  properties:
                                    apiCall:
                                      properties:
                                        data:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              value:
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        method:
                                          type: string
                                        service:
                                          properties:
                                            caBundle:
                                              type: string
                                            headers:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  value:
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      properties:
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      properties:
                                        jmesPath:
                                          type: string
                                        name:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      properties:
                                        imageRegistryCredentials:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        reference:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      type: string
                                    variable:
                                      properties:
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        value:
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              foreach:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              list:
                                type: string
                              order:
                                type: string
                              patchStrategicMerge:
                                x-kubernetes-preserve-unknown-fields: true
                              patchesJson6902:
                                type: string
                              preconditions:
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        mutateExistingOnPolicyUpdate:
                          type: boolean
                        patchStrategicMerge:
                          x-kubernetes-preserve-unknown-fields: true
                        patchesJson6902:
                          type: string
                        targets:
                          items:
                            properties:
                              apiVersion:
                                type: string
                              context:
                                items:
                                  properties:
                                    apiCall:
                                      properties:
                                        data:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              value:
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        method:
                                          type: string
                                        service:
                                          properties:
                                            caBundle:
                                              type: string
                                            headers:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  value:
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      properties:
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      properties:
                                        jmesPath:
                                          type: string
                                        name:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      properties:
                                        imageRegistryCredentials:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        reference:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      type: string
                                    variable:
                                      properties:
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        value:
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                              preconditions:
                                x-kubernetes-preserve-unknown-fields: true
                              selector:
                                x-kubernetes-preserve-unknown-fields: true
                              uid:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      type: string
                    preconditions:
                      x-kubernetes-preserve-unknown-fields: true
                    reportProperties:
                      additionalProperties:
                        type: string
                      type: object
                    skipBackgroundRequests:
                      type: boolean
                    validate:
                      properties:
                        allowExistingViolations:
                          type: boolean
                        anyPattern:
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        assert:
                          x-kubernetes-preserve-unknown-fields: true
                        cel:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        deny:
                          properties:
                            conditions:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        failureAction:
                          type: string
                        failureActionOverrides:
                          items:
                            properties:
                              action:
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
                              namespaces:
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        foreach:
                          items:
                            properties:
                              anyPattern:
                                items:
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              context:
                                items:
                                  properties:
                                    apiCall:
                                      properties:
                                        data:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              value:
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        method:
                                          type: string
                                        service:
                                          properties:
                                            caBundle:
                                              type: string
                                            headers:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  value:
                                                    type: string
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                            url:
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        urlPath:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    configMap:
                                      properties:
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    globalReference:
                                      properties:
                                        jmesPath:
                                          type: string
                                        name:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    imageRegistry:
                                      properties:
                                        imageRegistryCredentials:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        reference:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    name:
                                      type: string
                                    variable:
                                      properties:
                                        default:
                                          x-kubernetes-preserve-unknown-fields: true
                                        jmesPath:
                                          type: string
                                        value:
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              deny:
                                properties:
                                  conditions:
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              elementScope:
                                type: boolean
                              foreach:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              list:
                                type: string
                              pattern:
                                x-kubernetes-preserve-unknown-fields: true
                              preconditions:
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        manifests:
                          x-kubernetes-preserve-unknown-fields: true
                        message:
                          type: string
                        pattern:
                          x-kubernetes-preserve-unknown-fields: true
                        podSecurity:
                          properties:
                            exclude:
                              items:
                                properties:
                                  controlName:
                                    type: string
                                  images:
                                    items:
                                      type: string
                                    type: array
                                  restrictedField:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            level:
                              type: string
                            version:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    verifyImages:
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              schemaValidation:
                type: boolean
              useServerSideApply:
                type: boolean
              validationFailureAction:
                type: string
              validationFailureActionOverrides:
                items:
                  properties:
                    action:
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
                    namespaces:
                      items:
                        type: string
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              webhookConfiguration:
                properties:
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
                  timeoutSeconds:
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              webhookTimeoutSeconds:
                type: integer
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
