//! The fields in which built-in kinds keep labels, selectors and references to other objects. These
//! tables correspond to kustomize's default field specs.

use std::collections::BTreeMap;

use super::configuration::{Configuration, NameReference};
use super::field_spec::{FieldSpec, TypeSelector};

/// Returns the fields that apply without any `configurations`.
pub fn defaults() -> Configuration {
    let name = vec![FieldSpec::if_present("*", "metadata/name")];
    let scalable = [
        "Deployment",
        "ReplicationController",
        "ReplicaSet",
        "StatefulSet",
    ];
    Configuration {
        name_prefix: name.clone(),
        name_suffix: name,
        namespace: namespaces(),
        common_labels: [selectors(), template_labels()].concat(),
        labels: Vec::new(),
        template_labels: template_labels(),
        common_annotations: annotations(),
        name_reference: name_references(),
        var_reference: var_references(),
        images: images(),
        replicas: scalable
            .map(|kind| FieldSpec::or_create(kind, "spec/replicas"))
            .into(),
    }
}

/// Returns `metadata.<field>` in the template of each workload kind. `stateful_set` is a parameter
/// because kustomize restricts its group for labels but not for annotations.
fn template_metadata(stateful_set: &str, field: &str) -> Vec<FieldSpec> {
    let templates = [
        ("v1/ReplicationController", "spec/template/metadata"),
        ("Deployment", "spec/template/metadata"),
        ("ReplicaSet", "spec/template/metadata"),
        ("DaemonSet", "spec/template/metadata"),
        (stateful_set, "spec/template/metadata"),
        ("batch/*/Job", "spec/template/metadata"),
        ("batch/*/CronJob", "spec/jobTemplate/metadata"),
        ("batch/*/CronJob", "spec/jobTemplate/spec/template/metadata"),
    ];
    templates
        .into_iter()
        .map(|(kind, path)| FieldSpec::or_create(kind, &format!("{path}/{field}")))
        .collect()
}

/// The labels of the object itself.
pub fn metadata_labels() -> FieldSpec {
    FieldSpec::or_create("*", "metadata/labels")
}

/// The fields that `commonAnnotations` sets.
fn annotations() -> Vec<FieldSpec> {
    let mut fields = template_metadata("StatefulSet", "annotations");
    fields.push(FieldSpec::or_create("*", "metadata/annotations"));
    fields
}

/// The fields that `includeTemplates` adds labels to.
fn template_labels() -> Vec<FieldSpec> {
    let mut fields = template_metadata("apps/*/StatefulSet", "labels");
    fields.push(metadata_labels());
    fields.push(FieldSpec::or_create(
        "apps/*/StatefulSet",
        "spec/volumeClaimTemplates[]/metadata/labels",
    ));
    fields
}

/// The fields that `includeSelectors` adds labels to.
fn selectors() -> Vec<FieldSpec> {
    let mut fields = vec![
        FieldSpec::or_create("v1/Service", "spec/selector"),
        FieldSpec::or_create("v1/ReplicationController", "spec/selector"),
        FieldSpec::if_present("batch/*/Job", "spec/selector/matchLabels"),
        FieldSpec::if_present(
            "batch/*/CronJob",
            "spec/jobTemplate/spec/selector/matchLabels",
        ),
        FieldSpec::if_present("policy/*/PodDisruptionBudget", "spec/selector/matchLabels"),
    ];
    for kind in [
        "Deployment",
        "ReplicaSet",
        "DaemonSet",
        "apps/*/StatefulSet",
    ] {
        fields.push(FieldSpec::or_create(kind, "spec/selector/matchLabels"));
    }
    for peers in ["spec", "spec/ingress/from", "spec/egress/to"] {
        let path = format!("{peers}/podSelector/matchLabels");
        fields.push(FieldSpec::if_present(
            "networking.k8s.io/*/NetworkPolicy",
            &path,
        ));
    }

    let mut terms = vec!["topologySpreadConstraints".to_owned()];
    for affinity in ["podAffinity", "podAntiAffinity"] {
        terms.push(format!(
            "affinity/{affinity}/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm"
        ));
        terms.push(format!(
            "affinity/{affinity}/requiredDuringSchedulingIgnoredDuringExecution"
        ));
    }
    for kind in ["apps/*/Deployment", "apps/*/StatefulSet"] {
        for term in &terms {
            let path = format!("spec/template/spec/{term}/labelSelector/matchLabels");
            fields.push(FieldSpec::if_present(kind, &path));
        }
    }
    fields
}

/// The fields that `namespace` sets in addition to `metadata.namespace`.
fn namespaces() -> Vec<FieldSpec> {
    vec![
        FieldSpec::or_create("Namespace", "metadata/name"),
        FieldSpec::or_create(
            "apiregistration.k8s.io/*/APIService",
            "spec/service/namespace",
        ),
        FieldSpec::if_present(
            "apiextensions.k8s.io/*/CustomResourceDefinition",
            "spec/conversion/webhook/clientConfig/service/namespace",
        ),
    ]
}

/// The images that are visited after those in any list of containers.
fn images() -> Vec<FieldSpec> {
    let mut fields = Vec::new();
    for pod_spec in ["spec", "spec/template/spec"] {
        for path in [
            "containers[]/image",
            "initContainers[]/image",
            "volumes[]/image/reference",
        ] {
            fields.push(FieldSpec::or_create("*", &format!("{pod_spec}/{path}")));
        }
    }
    fields
}

/// The fields in which `$(NAME)` stands for one of the `vars`.
fn var_references() -> Vec<FieldSpec> {
    let pod_specs = [
        ("Pod", "spec"),
        ("CronJob", "spec/jobTemplate/spec/template/spec"),
        ("DaemonSet", "spec/template/spec"),
        ("Deployment", "spec/template/spec"),
        ("Job", "spec/template/spec"),
        ("ReplicaSet", "spec/template/spec"),
        ("StatefulSet", "spec/template/spec"),
    ];
    let others = [
        ("*", "metadata/labels"),
        ("*", "metadata/annotations"),
        ("Deployment", "spec/template/metadata/annotations"),
        ("Ingress", "spec/rules/host"),
        ("Ingress", "spec/tls/hosts"),
        ("Ingress", "spec/tls/secretName"),
        ("PersistentVolume", "spec/nfs/server"),
        ("Service", "spec/ports/port"),
        ("Service", "spec/ports/targetPort"),
    ];

    let mut fields = Vec::from(others.map(|(kind, path)| FieldSpec::if_present(kind, path)));
    for (kind, pod_spec) in pod_specs {
        for list in ["containers", "initContainers"] {
            for path in ["args", "command", "env/value", "volumeMounts/mountPath"] {
                fields.push(FieldSpec::if_present(
                    kind,
                    &format!("{pod_spec}/{list}/{path}"),
                ));
            }
        }
        // kustomize misses the volumes of two kinds.
        let volumes = match kind {
            "CronJob" => "spec/jobTemplate/spec/template/volumes".into(),
            "StatefulSet" => "spec/volumeClaimTemplates/spec".into(),
            _ => format!("{pod_spec}/volumes"),
        };
        fields.push(FieldSpec::if_present(
            kind,
            &format!("{volumes}/nfs/server"),
        ));
    }
    fields
}

/// Every reference that is updated when its target is renamed.
fn name_references() -> Vec<NameReference> {
    // Each kind with the path of its Pod spec. As in kustomize, a few kinds have only one of the
    // two groups of references.
    let workloads = [
        ("Deployment", "spec/template/spec"),
        ("DaemonSet", "spec/template/spec"),
        ("StatefulSet", "spec/template/spec"),
        ("Job", "spec/template/spec"),
        ("CronJob", "spec/jobTemplate/spec/template/spec"),
    ];
    let with_config = [
        ("v1/Pod", "spec"),
        ("PodTemplate", "template/spec"),
        ("ReplicaSet", "spec/template/spec"),
    ];
    let with_others = [
        ("Pod", "spec"),
        ("ReplicationController", "spec/template/spec"),
    ];

    let mut by_target: BTreeMap<&str, Vec<FieldSpec>> = BTreeMap::new();
    let mut add = |target, kind: &str, path: &str| {
        by_target
            .entry(target)
            .or_default()
            .push(FieldSpec::if_present(kind, path));
    };
    for (kind, pod_spec) in workloads.into_iter().chain(with_config) {
        for (target, path) in POD_CONFIG_REFERENCES {
            add(target, kind, &format!("{pod_spec}/{path}"));
        }
    }
    for (kind, pod_spec) in workloads.into_iter().chain(with_others) {
        for (target, path) in POD_OTHER_REFERENCES {
            add(target, kind, &format!("{pod_spec}/{path}"));
        }
    }
    for group in OTHER_REFERENCES {
        for target in group.targets {
            for kind in group.referrers {
                for path in group.paths {
                    add(target, kind, path);
                }
            }
        }
    }
    by_target
        .into_iter()
        .map(|(target, referrers)| NameReference {
            target: TypeSelector::parse(target),
            referrers,
        })
        .collect()
}

/// The references to ConfigMaps and Secrets in a Pod spec, as the target kind and the path.
const POD_CONFIG_REFERENCES: [(&str, &str); 13] = [
    ("v1/ConfigMap", "volumes/configMap/name"),
    ("v1/ConfigMap", "volumes/projected/sources/configMap/name"),
    (
        "v1/ConfigMap",
        "containers/env/valueFrom/configMapKeyRef/name",
    ),
    ("v1/ConfigMap", "containers/envFrom/configMapRef/name"),
    (
        "v1/ConfigMap",
        "initContainers/env/valueFrom/configMapKeyRef/name",
    ),
    ("v1/ConfigMap", "initContainers/envFrom/configMapRef/name"),
    ("v1/Secret", "volumes/secret/secretName"),
    ("v1/Secret", "volumes/projected/sources/secret/name"),
    ("v1/Secret", "containers/env/valueFrom/secretKeyRef/name"),
    ("v1/Secret", "containers/envFrom/secretRef/name"),
    (
        "v1/Secret",
        "initContainers/env/valueFrom/secretKeyRef/name",
    ),
    ("v1/Secret", "initContainers/envFrom/secretRef/name"),
    ("v1/Secret", "imagePullSecrets/name"),
];

/// The references to other kinds in a Pod spec.
const POD_OTHER_REFERENCES: [(&str, &str); 3] = [
    ("v1/ServiceAccount", "serviceAccountName"),
    (
        "v1/PersistentVolumeClaim",
        "volumes/persistentVolumeClaim/claimName",
    ),
    ("scheduling.k8s.io/v1/PriorityClass", "priorityClassName"),
];

/// A group of references: in each of the `referrers`, each of the `paths` can name an object of any
/// of the `targets`.
struct ReferenceGroup {
    targets: &'static [&'static str],
    referrers: &'static [&'static str],
    paths: &'static [&'static str],
}

/// The references that are not in a Pod spec.
const OTHER_REFERENCES: [ReferenceGroup; 22] = [
    ReferenceGroup {
        targets: &[
            "Deployment",
            "ReplicationController",
            "ReplicaSet",
            "StatefulSet",
        ],
        referrers: &["HorizontalPodAutoscaler"],
        paths: &["spec/scaleTargetRef/name"],
    },
    ReferenceGroup {
        targets: &["v1/ConfigMap"],
        referrers: &["Node"],
        paths: &["spec/configSource/configMap"],
    },
    ReferenceGroup {
        targets: &["v1/ConfigMap", "v1/Secret"],
        referrers: &["Role", "ClusterRole"],
        paths: &["rules/resourceNames"],
    },
    ReferenceGroup {
        targets: &["v1/ConfigMap"],
        referrers: &["Ingress"],
        paths: &["metadata/annotations/nginx.ingress.kubernetes.io\\/fastcgi-params-configmap"],
    },
    ReferenceGroup {
        targets: &["v1/Secret"],
        referrers: &["Ingress"],
        paths: &[
            "spec/tls/secretName",
            "metadata/annotations/ingress.kubernetes.io\\/auth-secret",
            "metadata/annotations/nginx.ingress.kubernetes.io\\/auth-secret",
            "metadata/annotations/nginx.ingress.kubernetes.io\\/auth-tls-secret",
        ],
    },
    ReferenceGroup {
        targets: &["v1/Secret"],
        referrers: &["ServiceAccount"],
        paths: &["imagePullSecrets/name"],
    },
    ReferenceGroup {
        targets: &["v1/Secret"],
        referrers: &["StorageClass"],
        paths: &[
            "parameters/secretName",
            "parameters/adminSecretName",
            "parameters/userSecretName",
            "parameters/secretRef",
        ],
    },
    ReferenceGroup {
        targets: &["v1/Secret"],
        referrers: &["serving.knative.dev/v1/Service"],
        paths: &["spec/template/spec/containers/env/valueFrom/secretKeyRef/name"],
    },
    ReferenceGroup {
        targets: &["v1/Secret"],
        referrers: &["PersistentVolume"],
        paths: &["spec/azureFile/secretName"],
    },
    ReferenceGroup {
        targets: &["v1/Service"],
        referrers: &["apps/*/StatefulSet"],
        paths: &["spec/serviceName"],
    },
    ReferenceGroup {
        targets: &["v1/Service"],
        referrers: &["Ingress"],
        paths: &[
            "spec/rules/http/paths/backend/serviceName",
            "spec/backend/serviceName",
            "spec/rules/http/paths/backend/service/name",
            "spec/defaultBackend/service/name",
        ],
    },
    ReferenceGroup {
        targets: &["v1/Service"],
        referrers: &["apiregistration.k8s.io/*/APIService"],
        paths: &["spec/service/name"],
    },
    ReferenceGroup {
        targets: &["v1/Service"],
        referrers: &["admissionregistration.k8s.io/*/ValidatingWebhookConfiguration"],
        paths: &["webhooks/clientConfig/service"],
    },
    ReferenceGroup {
        targets: &["v1/Service"],
        referrers: &["admissionregistration.k8s.io/*/MutatingWebhookConfiguration"],
        paths: &["webhooks/clientConfig/service"],
    },
    ReferenceGroup {
        targets: &["rbac.authorization.k8s.io/*/Role"],
        referrers: &["rbac.authorization.k8s.io/*/RoleBinding"],
        paths: &["roleRef/name"],
    },
    ReferenceGroup {
        targets: &["rbac.authorization.k8s.io/*/ClusterRole"],
        referrers: BINDINGS,
        paths: &["roleRef/name"],
    },
    ReferenceGroup {
        targets: &["v1/ServiceAccount"],
        referrers: BINDINGS,
        paths: &["subjects"],
    },
    ReferenceGroup {
        targets: &["v1/PersistentVolume"],
        referrers: &["PersistentVolumeClaim"],
        paths: &["spec/volumeName"],
    },
    ReferenceGroup {
        targets: &["v1/PersistentVolume"],
        referrers: &["ClusterRole"],
        paths: &["rules/resourceNames"],
    },
    ReferenceGroup {
        targets: &["storage.k8s.io/v1/StorageClass"],
        referrers: &["PersistentVolume", "PersistentVolumeClaim"],
        paths: &["spec/storageClassName"],
    },
    ReferenceGroup {
        targets: &["storage.k8s.io/v1/StorageClass"],
        referrers: &["StatefulSet"],
        paths: &["spec/volumeClaimTemplates/spec/storageClassName"],
    },
    ReferenceGroup {
        targets: &["admissionregistration.k8s.io/*/ValidatingAdmissionPolicy"],
        referrers: &["admissionregistration.k8s.io/*/ValidatingAdmissionPolicyBinding"],
        paths: &["spec/policyName"],
    },
];

const BINDINGS: &[&str] = &[
    "rbac.authorization.k8s.io/*/RoleBinding",
    "rbac.authorization.k8s.io/*/ClusterRoleBinding",
];
