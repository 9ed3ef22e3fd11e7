# Rewrites each image from the public registry, so that it is pulled through the company's mirror.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: use-mirror
spec:
  rules:
    - name: rewrite-images
      match:
        any:
          - resources:
              kinds: [Pod]
      mutate:
        foreach:
          - list: request.object.spec.containers
            preconditions:
              all:
                - key: "{{ starts_with(element.image, 'public.example/') }}"
                  operator: Equals
                  value: true
            patchesJson6902: |-
              - op: replace
                path: /spec/containers/{{ elementIndex }}/image
                value: mirror.example/{{ trim_prefix(element.image, 'public.example/') }}
