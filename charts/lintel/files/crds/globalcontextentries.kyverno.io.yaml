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
        description: Data that lintel keeps at hand for cluster-wide policies, from
          a watch or a repeated call.
        properties:
          spec:
            description: The source of the data. Set one of kubernetesResource and
              apiCall.
            oneOf:
            - required:
              - kubernetesResource
            - required:
              - apiCall
            properties:
              apiCall:
                description: A call to the API server or to another service. Set one
                  of urlPath and service.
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
                  method:
                    description: GET (the default) or POST.
                    type: string
                  refreshInterval:
                    description: How long a response is used, such as 30s. The default
                      is 10m.
                    type: string
                  retryLimit:
                    description: Accepted and ignored. After a failure, the next rule
                      that reads the entry makes the call again.
                    type: integer
                  service:
                    description: A service that answers with JSON.
                    properties:
                      caBundle:
                        description: The CAs of the service's certificate, as PEM.
                          By default, those of the system.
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
              kubernetesResource:
                description: Objects that lintel watches. The data is a list of them.
                properties:
                  group:
                    description: Their API group. It is empty for the core group.
                    type: string
                  namespace:
                    description: The only namespace to watch. Empty means all.
                    type: string
                  resource:
                    description: Their plural name, such as deployments.
                    type: string
                  version:
                    description: Their version.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              projections:
                description: Parts of the data, which rules read as ENTRY.PROJECTION.
                items:
                  properties:
                    jmesPath:
                      description: An expression that is applied to the data.
                      type: string
                    name:
                      description: The name of the projection.
                      type: string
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
        description: Data that lintel keeps at hand for cluster-wide policies, from
          a watch or a repeated call.
        properties:
          spec:
            description: The source of the data. Set one of kubernetesResource and
              apiCall.
            oneOf:
            - required:
              - kubernetesResource
            - required:
              - apiCall
            properties:
              apiCall:
                description: A call to the API server or to another service. Set one
                  of urlPath and service.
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
                  method:
                    description: GET (the default) or POST.
                    type: string
                  refreshInterval:
                    description: How long a response is used, such as 30s. The default
                      is 10m.
                    type: string
                  retryLimit:
                    description: Accepted and ignored. After a failure, the next rule
                      that reads the entry makes the call again.
                    type: integer
                  service:
                    description: A service that answers with JSON.
                    properties:
                      caBundle:
                        description: The CAs of the service's certificate, as PEM.
                          By default, those of the system.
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
              kubernetesResource:
                description: Objects that lintel watches. The data is a list of them.
                properties:
                  group:
                    description: Their API group. It is empty for the core group.
                    type: string
                  namespace:
                    description: The only namespace to watch. Empty means all.
                    type: string
                  resource:
                    description: Their plural name, such as deployments.
                    type: string
                  version:
                    description: Their version.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              projections:
                description: Parts of the data, which rules read as ENTRY.PROJECTION.
                items:
                  properties:
                    jmesPath:
                      description: An expression that is applied to the data.
                      type: string
                    name:
                      description: The name of the projection.
                      type: string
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
        description: Data that lintel keeps at hand for cluster-wide policies, from
          a watch or a repeated call.
        properties:
          spec:
            description: The source of the data. Set one of kubernetesResource and
              apiCall.
            oneOf:
            - required:
              - kubernetesResource
            - required:
              - apiCall
            properties:
              apiCall:
                description: A call to the API server or to another service. Set one
                  of urlPath and service.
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
                  method:
                    description: GET (the default) or POST.
                    type: string
                  refreshInterval:
                    description: How long a response is used, such as 30s. The default
                      is 10m.
                    type: string
                  retryLimit:
                    description: Accepted and ignored. After a failure, the next rule
                      that reads the entry makes the call again.
                    type: integer
                  service:
                    description: A service that answers with JSON.
                    properties:
                      caBundle:
                        description: The CAs of the service's certificate, as PEM.
                          By default, those of the system.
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
              kubernetesResource:
                description: Objects that lintel watches. The data is a list of them.
                properties:
                  group:
                    description: Their API group. It is empty for the core group.
                    type: string
                  namespace:
                    description: The only namespace to watch. Empty means all.
                    type: string
                  resource:
                    description: Their plural name, such as deployments.
                    type: string
                  version:
                    description: Their version.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              projections:
                description: Parts of the data, which rules read as ENTRY.PROJECTION.
                items:
                  properties:
                    jmesPath:
                      description: An expression that is applied to the data.
                      type: string
                    name:
                      description: The name of the projection.
                      type: string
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
    subresources:
      status: {}
