//! The fields in which built-in kinds keep labels, selectors and references to other objects. These
//! tables correspond to kustomize's default field specs.

use std::sync::LazyLock;

use lintel_object::kinds::{Gvk, KindSelector};
use serde_json::{Map, Value};

/// A field in the objects of one kind. Its path descends through maps and into every item of a
/// list.
pub struct Field {
    kind: Option<KindSelector>,
    /// A key that ends in `[]` is a list, which is never created.
    keys: Vec<String>,
    /// Whether missing maps on the path are created.
    creates_missing: bool,
}

impl Field {
    /// A field that is visited only if it exists. `kind` has the syntax of a policy's `kinds`. In
    /// `path`, `/` separates keys and `~1` is a literal `/`.
    fn if_present(kind: &str, path: &str) -> Self {
        let keys = path.split('/').map(|key| key.replace("~1", "/")).collect();
        Self {
            kind: KindSelector::parse(kind),
            keys,
            creates_missing: false,
        }
    }

    /// A field that is created if it is missing.
    fn or_create(kind: &str, path: &str) -> Self {
        Self {
            creates_missing: true,
            ..Self::if_present(kind, path)
        }
    }

    pub fn applies_to(&self, gvk: Gvk) -> bool {
        // Comparing the kind first avoids the slower wildcard match for most fields.
        self.kind.as_ref().is_some_and(|selector| {
            (selector.kind == gvk.kind || selector.kind == "*") && selector.matches_kind(gvk)
        })
    }

    pub fn starts_with(&self, key: &str) -> bool {
        self.keys.first().is_some_and(|first| first == key)
    }

    /// Calls `change` on each value at the path or, if a value is a list, on each of its items.
    pub fn visit(&self, object: &mut Value, change: &mut dyn FnMut(&mut Value)) {
        if self.applies_to(Gvk::from_object(object)) {
            self.descend(object, &self.keys, change);
        }
    }

    fn descend(&self, value: &mut Value, keys: &[String], change: &mut dyn FnMut(&mut Value)) {
        match (value, keys.split_first()) {
            (Value::Array(items), _) => {
                for item in items {
                    self.descend(item, keys, change);
                }
            }
            (value, None) => change(value),
            (Value::Object(map), Some((key, rest))) => {
                let list_key = key.strip_suffix("[]");
                let is_missing = || map.get(key).is_none_or(Value::is_null);
                if self.creates_missing && list_key.is_none() && is_missing() {
                    map.insert(key.clone(), Map::new().into());
                }
                if let Some(child) = map.get_mut(list_key.unwrap_or(key)) {
                    self.descend(child, rest, change);
                }
            }
            _ => {}
        }
    }
}

/// Returns `metadata.<field>` in the template of each workload kind. `stateful_set` is a parameter
/// because kustomize restricts its group for labels but not for annotations.
fn template_metadata(stateful_set: &str, field: &str) -> Vec<Field> {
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
        .map(|(kind, path)| Field::or_create(kind, &format!("{path}/{field}")))
        .collect()
}

/// The labels of the object itself.
pub static METADATA_LABELS: LazyLock<Field> =
    LazyLock::new(|| Field::or_create("*", "metadata/labels"));

/// The fields that `commonAnnotations` sets.
pub static ANNOTATIONS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut fields = template_metadata("StatefulSet", "annotations");
    fields.push(Field::or_create("*", "metadata/annotations"));
    fields
});

/// The fields that `includeTemplates` adds labels to.
pub static TEMPLATE_LABELS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut fields = template_metadata("apps/*/StatefulSet", "labels");
    fields.push(Field::or_create(
        "apps/*/StatefulSet",
        "spec/volumeClaimTemplates[]/metadata/labels",
    ));
    fields
});

/// The fields that `includeSelectors` adds labels to.
pub static SELECTORS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut fields = vec![
        Field::or_create("v1/Service", "spec/selector"),
        Field::or_create("v1/ReplicationController", "spec/selector"),
        Field::if_present("batch/*/Job", "spec/selector/matchLabels"),
        Field::if_present(
            "batch/*/CronJob",
            "spec/jobTemplate/spec/selector/matchLabels",
        ),
        Field::if_present("policy/*/PodDisruptionBudget", "spec/selector/matchLabels"),
    ];
    for kind in [
        "Deployment",
        "ReplicaSet",
        "DaemonSet",
        "apps/*/StatefulSet",
    ] {
        fields.push(Field::or_create(kind, "spec/selector/matchLabels"));
    }
    for peers in ["spec", "spec/ingress/from", "spec/egress/to"] {
        let path = format!("{peers}/podSelector/matchLabels");
        fields.push(Field::if_present(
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
            fields.push(Field::if_present(kind, &path));
        }
    }
    fields
});

/// The fields that `namespace` sets in addition to `metadata.namespace`.
pub static NAMESPACES: LazyLock<[Field; 3]> = LazyLock::new(|| {
    [
        Field::or_create("v1/Namespace", "metadata/name"),
        Field::or_create(
            "apiregistration.k8s.io/*/APIService",
            "spec/service/namespace",
        ),
        Field::if_present(
            "apiextensions.k8s.io/*/CustomResourceDefinition",
            "spec/conversion/webhook/clientConfig/service/namespace",
        ),
    ]
});

/// A field that names another object.
pub struct Reference {
    /// The kind of the object that the field names.
    pub target: KindSelector,
    pub field: Field,
}

/// Every reference that is updated when its target is renamed.
pub static REFERENCES: LazyLock<Vec<Reference>> = LazyLock::new(|| {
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

    let mut references = Vec::new();
    let mut add = |target: &str, kind: &str, path: &str| {
        if let Some(target) = KindSelector::parse(target) {
            let field = Field::if_present(kind, path);
            references.push(Reference { target, field });
        }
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
    references
});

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
        paths: &["metadata/annotations/nginx.ingress.kubernetes.io~1fastcgi-params-configmap"],
    },
    ReferenceGroup {
        targets: &["v1/Secret"],
        referrers: &["Ingress"],
        paths: &[
            "spec/tls/secretName",
            "metadata/annotations/ingress.kubernetes.io~1auth-secret",
            "metadata/annotations/nginx.ingress.kubernetes.io~1auth-secret",
            "metadata/annotations/nginx.ingress.kubernetes.io~1auth-tls-secret",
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
