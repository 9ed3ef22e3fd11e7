//! The custom kind Gadget, whose list `peers` is merged by two keys, and a policy that adds to it.

pub const CRD: &str = r#"
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: gadgets.example.com
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Gadget, plural: gadgets}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties:
                peers:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [zone, name]
                  items:
                    type: object
                    required: [zone, name]
                    properties:
                      zone: {type: string}
                      name: {type: string}
"#;

pub const WITH_EAST_PEER: &str = r#"
    apiVersion: example.com/v1
    kind: Gadget
    metadata:
      name: g
    peers:
      - {zone: east, name: db}
"#;

pub const ADD_WEST_PEER_POLICY: &str = r#"
    apiVersion: policies.kyverno.io/v1
    kind: MutatingPolicy
    metadata:
      name: peers
    spec:
      matchConstraints:
        resourceRules:
          - apiGroups: [example.com]
            apiVersions: [v1]
            operations: [CREATE, UPDATE]
            resources: [gadgets]
      mutations:
        - patchType: ApplyConfiguration
          applyConfiguration:
            expression: "Object{peers: [{'zone': 'west', 'name': 'db'}]}"
"#;
