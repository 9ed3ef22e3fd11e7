{{- /* Not in crds/: from there Helm 3 would never upgrade them, and Helm 4 would install them over Kyverno's. */}}
{{- $release := .Release }}
{{- /* A shadow is there to be removed again, so it must not become the owner of anything that stays. */}}
{{- $installs := and .Values.crds.install (not .Values.shadow) }}
{{- $foreign := dict }}
{{- $orphans := list }}
{{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items }}
  {{- $annotations := .metadata.annotations | default dict }}
  {{- $owner := get $annotations "meta.helm.sh/release-name" }}
  {{- $isOwned := and (eq $owner $release.Name) (eq (get $annotations "meta.helm.sh/release-namespace") $release.Namespace) }}
  {{- $isLintels := eq (dig "labels" "app.kubernetes.io/name" "" .metadata) "lintel" }}
  {{- $_ := set $foreign .metadata.name (not (and $isOwned $isLintels)) }}
  {{- if and $isOwned $release.IsUpgrade (ne (get $annotations "helm.sh/resource-policy") "keep") }}
    {{- fail (printf "this upgrade would delete the CRD %s and all its objects; annotate it helm.sh/resource-policy=keep first" .metadata.name) }}
  {{- end }}
  {{- /* Each release of this chart has that ClusterRole, and no two that are installed have one name. */}}
  {{- if and $installs $isLintels $owner (not $isOwned) }}
    {{- if or (eq $owner $release.Name) (not (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (print $owner ":webhook"))) }}
      {{- $orphans = append $orphans .metadata.name }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with $orphans }}
  {{- fail (printf "some of lintel's CRDs belong to a release that is gone, so nothing would upgrade them. Give them to this one, and try again:\n\n  kubectl annotate crd %s meta.helm.sh/release-name=%s meta.helm.sh/release-namespace=%s --overwrite\n" (join " " .) $release.Name $release.Namespace) }}
{{- end }}
{{- range $path, $_ := .Files.Glob "files/crds/*" }}
  {{- $crd := $.Files.Get $path | fromYaml }}
  {{- if and $installs (not (get $foreign $crd.metadata.name)) }}
  {{- $_ := set $crd.metadata "labels" (include "lintel.origin" $ | fromYaml) }}
  {{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
  {{- $_ := set $crd.metadata.annotations "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
---
{{ toYaml $crd }}
  {{- end }}
{{- end }}
