# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: globalcontextentries.kyverno.io
spec:
  group: kyverno.io
  names:
    categories:
    - kyverno
    kind: GlobalContextEntry
    plural: globalcontextentries
    shortNames:
    - gctxentry
    singular: globalcontextentry
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.apiCall.refreshInterval
      name: Refresh Interval
      type: string
    - jsonPath: .status.lastRefreshTime
      name: Last Refresh
      type: date
    name: v2beta1
    schema:
      openAPIV3Schema:
        properties:
          spec:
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
                  method:
                    type: string
                  refreshInterval:
                    type: string
                  retryLimit:
                    type: integer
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
              kubernetesResource:
                properties:
                  group:
                    type: string
                  namespace:
                    type: string
                  resource:
                    type: string
                  version:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              projections:
                items:
                  properties:
                    jmesPath:
                      type: string
                    name:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
    - jsonPath: .spec.apiCall.refreshInterval
      name: Refresh Interval
      type: string
    - jsonPath: .status.lastRefreshTime
      name: Last Refresh
      type: date
    name: v2
    schema:
      openAPIV3Schema:
        properties:
          spec:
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
                  method:
                    type: string
                  refreshInterval:
                    type: string
                  retryLimit:
                    type: integer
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
              kubernetesResource:
                properties:
                  group:
                    type: string
                  namespace:
                    type: string
                  resource:
                    type: string
                  version:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              projections:
                items:
                  properties:
                    jmesPath:
                      type: string
                    name:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
    - jsonPath: .spec.apiCall.refreshInterval
      name: Refresh Interval
      type: string
    - jsonPath: .status.lastRefreshTime
      name: Last Refresh
      type: date
    name: v2alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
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
                  method:
                    type: string
                  refreshInterval:
                    type: string
                  retryLimit:
                    type: integer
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
              kubernetesResource:
                properties:
                  group:
                    type: string
                  namespace:
                    type: string
                  resource:
                    type: string
                  version:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              projections:
                items:
                  properties:
                    jmesPath:
                      type: string
                    name:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
