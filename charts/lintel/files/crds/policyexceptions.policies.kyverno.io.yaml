# Made by src/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: policyexceptions.policies.kyverno.io
spec:
  group: policies.kyverno.io
  names:
    categories:
    - kyverno
    kind: PolicyException
    plural: policyexceptions
    singular: policyexception
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Exempts some objects from a policy. It counts only in a namespace
          that the operator has named.
        properties:
          spec:
            description: Which policies are lifted, and for what.
            properties:
              allowedValues:
                description: If set, the policy still runs, and reads these as exceptions.allowedValues.
                items:
                  type: string
                type: array
              evaluationMode:
                description: Accepted and ignored.
                type: string
              expiresAt:
                description: An RFC 3339 time, after which the exception counts nowhere.
                type: string
              images:
                description: If set, the policy still runs, and reads these as exceptions.allowedImages.
                items:
                  type: string
                type: array
              matchConditions:
                description: CEL conditions that must all be true. Without any, the
                  exception applies to every object.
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
              policyRefs:
                description: The policies that are lifted.
                items:
                  properties:
                    kind:
                      description: The kind of the policy, such as ValidatingPolicy.
                      type: string
                    name:
                      description: Its exact name.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              properties:
                additionalProperties:
                  type: string
                description: Notes for people, such as a ticket.
                type: object
              reportResult:
                description: What reports say of an exempted object. skip (the default)
                  or pass.
                type: string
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
  - name: v1
    schema:
      openAPIV3Schema:
        description: Exempts some objects from a policy. It counts only in a namespace
          that the operator has named.
        properties:
          spec:
            description: Which policies are lifted, and for what.
            properties:
              allowedValues:
                description: If set, the policy still runs, and reads these as exceptions.allowedValues.
                items:
                  type: string
                type: array
              evaluationMode:
                description: Accepted and ignored.
                type: string
              expiresAt:
                description: An RFC 3339 time, after which the exception counts nowhere.
                type: string
              images:
                description: If set, the policy still runs, and reads these as exceptions.allowedImages.
                items:
                  type: string
                type: array
              matchConditions:
                description: CEL conditions that must all be true. Without any, the
                  exception applies to every object.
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
              policyRefs:
                description: The policies that are lifted.
                items:
                  properties:
                    kind:
                      description: The kind of the policy, such as ValidatingPolicy.
                      type: string
                    name:
                      description: Its exact name.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              properties:
                additionalProperties:
                  type: string
                description: Notes for people, such as a ticket.
                type: object
              reportResult:
                description: What reports say of an exempted object. skip (the default)
                  or pass.
                type: string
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
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Exempts some objects from a policy. It counts only in a namespace
          that the operator has named.
        properties:
          spec:
            description: Which policies are lifted, and for what.
            properties:
              allowedValues:
                description: If set, the policy still runs, and reads these as exceptions.allowedValues.
                items:
                  type: string
                type: array
              evaluationMode:
                description: Accepted and ignored.
                type: string
              expiresAt:
                description: An RFC 3339 time, after which the exception counts nowhere.
                type: string
              images:
                description: If set, the policy still runs, and reads these as exceptions.allowedImages.
                items:
                  type: string
                type: array
              matchConditions:
                description: CEL conditions that must all be true. Without any, the
                  exception applies to every object.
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
              policyRefs:
                description: The policies that are lifted.
                items:
                  properties:
                    kind:
                      description: The kind of the policy, such as ValidatingPolicy.
                      type: string
                    name:
                      description: Its exact name.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              properties:
                additionalProperties:
                  type: string
                description: Notes for people, such as a ticket.
                type: object
              reportResult:
                description: What reports say of an exempted object. skip (the default)
                  or pass.
                type: string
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
