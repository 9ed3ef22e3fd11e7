{{- /* Not in crds/: from there Helm 3 would never upgrade them, and Helm 4 would install them over Kyverno's. */}}
{{- $release := .Release }}
{{- $present := dict }}
{{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items }}
  {{- $annotations := .metadata.annotations | default dict }}
  {{- $isOwned := and (eq (get $annotations "meta.helm.sh/release-name") $release.Name) (eq (get $annotations "meta.helm.sh/release-namespace") $release.Namespace) }}
  {{- $isLintels := eq (dig "labels" "app.kubernetes.io/name" "" .metadata) "lintel" }}
  {{- $_ := set $present .metadata.name (not (and $isOwned $isLintels)) }}
  {{- if and $isOwned $release.IsUpgrade (ne (get $annotations "helm.sh/resource-policy") "keep") }}
    {{- fail (printf "this upgrade would delete the CRD %s and all its objects; annotate it helm.sh/resource-policy=keep first" .metadata.name) }}
  {{- end }}
{{- end }}
{{- range $path, $_ := .Files.Glob "files/crds/*" }}
  {{- $crd := $.Files.Get $path | fromYaml }}
  {{- if and $.Values.crds.install (not (get $present $crd.metadata.name)) }}
  {{- $_ := set $crd.metadata "labels" (include "lintel.origin" $ | fromYaml) }}
  {{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ toYaml $crd }}
  {{- end }}
{{- end }}
