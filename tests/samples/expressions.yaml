# Seeds for the fuzzer: many functions of each language, each in a rule of its own so that one error hides no other.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: jmespath}
spec:
  rules:
    - name: text
      match: &pods {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          metadata:
            annotations:
              a: "{{ truncate(replace(to_upper(request.object.metadata.name), 'A', 'é', `2`), `3`) }}"
              b: "{{ regex_replace_all('(a+)', join(',', split('a:b', ':')), '${1}x') }}"
              c: "{{ base64_decode(base64_encode(trim(path_canonicalize('/a/../b'), '/'))) }}"
    - name: numbers
      match: *pods
      validate:
        deny:
          conditions:
            - {key: "{{ add('1Gi', multiply('2Mi', `3`)) }}", operator: GreaterThan, value: 1Gi}
            - {key: "{{ round(divide(sum([`1`, `2.5`]), modulo(`7`, `4`)), `2`) }}", operator: AnyIn, value: 1-9}
            - {key: "{{ time_since('', time_add(time_truncate(time_now(), '1h'), '-90m'), '') }}", operator: Equals, value: 90m}
            - {key: "{{ semver_compare('1.2.3', '>=1.0.0 <2.x') }}", operator: Equals, value: true}
    - name: lists
      match: *pods
      mutate:
        foreach:
          - list: "sort_by(request.object.spec.containers[?name != ''], &name)[::-1]"
            patchesJson6902: |-
              - {op: add, path: "/spec/containers/{{ elementIndex }}/args/-", value: "{{ to_string(items(element, 'k', 'v')[0]) }}"}
    - name: shape
      match: *pods
      validate:
        podSecurity: {level: restricted, version: v1.30, exclude: [{controlName: Capabilities, images: ["shop/*"]}]}
    - name: tree
      match: *pods
      validate:
        assert: {object: {spec: {~.containers: {(starts_with(image, 'shop/')): true}}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: cel}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  variables:
    - {name: images, expression: "object.spec.containers.map(c, image(c.image).registry())"}
  validations:
    - expression: "variables.images.all(i, i.split('.', 2)[0].substring(0, 1).charAt(0).indexOf('é', 0) < 5)"
    - expression: "quantity('1Gi').add(5).compareTo(quantity('1e3')) + int(2.5) * 3 / 2 % 5 - math.abs(-1) >= 0"
    - expression: "timestamp('2030-01-01T00:00:00Z') + duration('1h') > time.now() - duration('9000h')"
    - expression: "lists.range(4).slice(1, 3).flatten(1).sum() == 3 && cidr('10.0.0.0/8').containsIP(ip('10.1.1.1'))"
    - expression: "'%s %d %.2f'.format([object.?metadata.name.orValue(''), 1, 2.0]).matches('^x')"
      messageExpression: "string(semver('1.2.3').major()) + url('https://example.com/a?b=c').getHost()"
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: cel}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, tty: true})}}"
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/spec/containers/-1/' + jsonpatch.escapeKey('a/b'), value: {'k': [1]}}]"
---
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata: {name: templates, annotations: {lintel.dev/admission: enforce}}
spec:
  remediationAction: enforce
  namespaceSelector: {include: ["*"]}
  customMessage: {noncompliant: "{{ range .Policy.status.relatedObjects }}{{ .object.kind | trunc 3 }}{{ end }}"}
  object-templates:
    - complianceType: musthave
      objectSelector: {}
      objectDefinition:
        apiVersion: v1
        kind: Pod
        metadata:
          annotations:
            a: '{{ printf "%5.2f %03d %q" 1.5 (add 1 (mul 2 (div 7 2))) (substr 0 2 .ObjectName) }}'
            b: '{{ range $i, $v := (slice (list 1 2 3) 1 2) }}{{ repeat 2 (toString $v) | indent 2 }}{{ end }}'
            c: '{{ dict "k" (until 3) | toJson | b64enc | abbrev 8 | wrap 4 | quote }}'
            d: '{{ if semverCompare ">=1.2" "1.3.0" }}{{ now | dateModify "-1h" | date "2006-01-02" }}{{ end }}'
            e: '{{ index (lookup "v1" "Pod" "shop" "web").spec.containers 0 | toYaml | regexFind "[a-z]+" }}'
