//! What happens to a generated object, for each type of rule and each type of change.
//!
//! Each scenario has a namespace, a policy and a trigger of its own. The policy has five rules, and
//! each rule generates one ConfigMap with a value in `data.v`.

use std::collections::BTreeMap;

use serde_json::json;

use crate::harness::Installed;
use crate::support::{cluster_policy, documents, indent, wait_until};

/// The rules, and the ConfigMaps that they generate. The `loose-` rules do not synchronize.
const RULES: [&str; 5] = ["loose-data", "loose-clone", "data", "clone", "listed"];

/// The values before any change: `1` comes from the trigger, and `s` from a clone's source.
const UNCHANGED: &str = "1 s 1 s s";

/// Each scenario, with the values that its ConfigMaps end up with, in the order of [`RULES`]. `-`
/// stands for a missing object, and `?` marks an object without the policy's labels.
const SCENARIOS: [(&str, &str); 14] = [
    ("existed", "own? own? 1 s s"),
    ("modified", "x x 1 s s"),
    ("deleted", "- - 1 s s"),
    ("source-modified", "1 s 1 t t"),
    ("source-deleted", "1 s 1 - -"),
    ("trigger-updated", "2 s 2 s s"),
    ("trigger-unmatched", "1 s - - -"),
    ("trigger-deleted", "1 s - - -"),
    ("data-edited", "1 s e s s"),
    ("target-edited", "1? s? 1? s? s?"),
    ("rules-removed", "1 s - s s"),
    ("policy-deleted", "1 s - s s"),
    ("orphaned", UNCHANGED),
    ("not-orphaned", "1 s - - -"),
];

/// The values of each scenario's ConfigMaps.
type Table = BTreeMap<&'static str, String>;

const NAMESPACES_AND_SOURCES: &str = r#"
    apiVersion: v1
    kind: Namespace
    metadata:
      name: $SCENARIO
    ---
    apiVersion: v1
    kind: Namespace
    metadata:
      name: $SCENARIO-sources
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata:
      namespace: $SCENARIO-sources
      name: single
    data: {v: s}
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata:
      namespace: $SCENARIO-sources
      name: listed
      labels: {list: a}
    data: {v: s}
"#;

const TRIGGER: &str = r#"
    apiVersion: v1
    kind: ServiceAccount
    metadata:
      namespace: $SCENARIO
      name: trigger
      labels: {scenario: $SCENARIO}
      annotations: {v: "1"}
"#;

const START_OF_RULE: &str = r#"
    - name: $RULE
      match:
        any:
          - resources:
              kinds: [ServiceAccount]
              selector:
                matchLabels: {scenario: $SCENARIO}
      generate:
        namespace: $SCENARIO
        synchronize: $SYNCHRONIZE
        orphanDownstreamOnPolicyDelete: $ORPHAN
"#;

const DATA: &str = r#"
    apiVersion: v1
    kind: ConfigMap
    name: $RULE$SUFFIX
    data:
      data:
        v: "$VALUE"
"#;

const CLONE: &str = r#"
    apiVersion: v1
    kind: ConfigMap
    name: $RULE$SUFFIX
    clone:
      namespace: $SCENARIO-sources
      name: single
"#;

const CLONE_LIST: &str = r#"
    cloneList:
      namespace: $SCENARIO-sources
      kinds: [v1/ConfigMap]
      selector:
        matchLabels: {list: a$SUFFIX}
"#;

/// The policy of one scenario.
struct Policy {
    scenario: &'static str,
    rules: &'static [&'static str],
    /// Makes the rules target other objects.
    target_suffix: &'static str,
    /// The value that the data rules write.
    value: &'static str,
}

impl Policy {
    fn initial(scenario: &'static str) -> Self {
        Self {
            scenario,
            rules: &RULES,
            target_suffix: "",
            value: "{{request.object.metadata.annotations.v}}",
        }
    }

    fn to_yaml(&self) -> String {
        let mut policy = cluster_policy(self.scenario, "rules:");
        for rule in self.rules {
            let source = match rule.trim_start_matches("loose-") {
                "data" => DATA,
                "clone" => CLONE,
                _ => CLONE_LIST,
            };
            let synchronize = !rule.starts_with("loose-");
            let orphan = match self.scenario {
                "orphaned" => "true",
                "not-orphaned" => "false",
                _ => "null",
            };
            policy += &(indent(START_OF_RULE, 4) + &indent(source, 8))
                .replace("$RULE", rule)
                .replace("$SCENARIO", self.scenario)
                .replace("$SYNCHRONIZE", &synchronize.to_string())
                .replace("$ORPHAN", orphan)
                .replace("$SUFFIX", self.target_suffix)
                .replace("$VALUE", self.value);
        }
        policy
    }
}

fn for_each_scenario(manifests: impl Fn(&'static str) -> String) -> String {
    documents(&SCENARIOS.map(|(scenario, _)| manifests(scenario)))
}

fn final_table() -> Table {
    Table::from(SCENARIOS.map(|(scenario, values)| (scenario, values.to_owned())))
}

fn read_table(cluster: &Installed) -> Table {
    let config_maps = cluster.list("configmaps -A");
    let read_cell = |scenario: &str, name: &str| {
        let found = config_maps.iter().find(|object| {
            object["metadata"]["namespace"] == scenario && object["metadata"]["name"] == name
        });
        let Some(object) = found else {
            return "-".to_owned();
        };
        let value = object["data"]["v"].as_str().unwrap();
        if object["metadata"]["labels"]["generate.kyverno.io/policy-name"] == scenario {
            value.to_owned()
        } else {
            format!("{value}?")
        }
    };

    let mut table = Table::new();
    for (scenario, _) in SCENARIOS {
        table.insert(
            scenario,
            RULES.map(|rule| read_cell(scenario, rule)).join(" "),
        );
    }
    table
}

#[track_caller]
fn wait_for_table(cluster: &Installed, expected: &Table) {
    let mut last_logged = Table::new();
    wait_until("the expected table", || {
        let mut differences = read_table(cluster);
        differences.retain(|scenario, values| *values != expected[scenario]);
        if differences != last_logged {
            eprintln!("differs: {differences:?}");
            last_logged = differences;
        }
        last_logged.is_empty()
    });
}

fn generate_all_objects(cluster: &Installed) {
    cluster.create(&for_each_scenario(|name| {
        NAMESPACES_AND_SOURCES.replace("$SCENARIO", name)
    }));
    for name in RULES {
        cluster.kubectl(&format!(
            "create configmap {name} -n existed --from-literal v=own"
        ));
    }
    cluster.apply_and_wait_ready(&for_each_scenario(|name| Policy::initial(name).to_yaml()));
    cluster.create(&for_each_scenario(|name| {
        TRIGGER.replace("$SCENARIO", name)
    }));

    let mut expected = final_table();
    for (scenario, values) in &mut expected {
        if *scenario != "existed" {
            *values = UNCHANGED.to_owned();
        }
    }
    wait_for_table(cluster, &expected);
    cluster.wait_until_none("updaterequests -n lintel");
}

fn make_all_changes(cluster: &Installed) {
    let all = RULES.join(" ");
    let patch = json!({"data": {"v": "x"}});
    cluster.kubectl(&format!("patch configmap {all} -n modified -p {patch}"));
    cluster.kubectl(&format!("delete configmap {all} -n deleted"));
    cluster.kubectl(
        r#"patch configmap single listed -n source-modified-sources -p {"data":{"v":"t"}}"#,
    );
    cluster.kubectl("delete configmap single listed -n source-deleted-sources");
    cluster.kubectl("delete configmap loose-data -n trigger-updated");
    cluster.kubectl("annotate serviceaccount trigger -n trigger-updated --overwrite v=2");
    cluster.kubectl("label serviceaccount trigger -n trigger-unmatched scenario-");
    cluster.kubectl("delete serviceaccount trigger -n trigger-deleted");
    cluster.kubectl("delete clusterpolicy policy-deleted orphaned not-orphaned");

    let edited_policies = [
        Policy {
            value: "e",
            ..Policy::initial("data-edited")
        },
        Policy {
            target_suffix: "-new",
            ..Policy::initial("target-edited")
        },
        Policy {
            rules: &["loose-clone"],
            ..Policy::initial("rules-removed")
        },
    ];
    cluster.apply(&documents(&edited_policies.map(|policy| policy.to_yaml())));
}

/// An object that must stay unchanged might only be waiting for its turn. So this causes one more
/// repair, which lintel queues after all earlier work, and then reads the table again.
fn assert_table_settles(cluster: &Installed, expected: &Table) {
    wait_for_table(cluster, expected);
    cluster.kubectl("delete configmap data -n existed");
    cluster.wait_for_field("configmap data -n existed", "/data/v", "1");
    assert_eq!(read_table(cluster), *expected);
}

#[test]
fn changes_while_lintel_runs() {
    let cluster = Installed::new();
    generate_all_objects(&cluster);
    make_all_changes(&cluster);
    assert_table_settles(&cluster, &final_table());
}

#[test]
fn changes_while_lintel_is_down() {
    let cluster = Installed::new();
    generate_all_objects(&cluster);
    cluster.while_down(|| make_all_changes(&cluster));

    let mut expected = final_table();
    // A rule that does not synchronize runs only for an admission request.
    expected.insert("trigger-updated", "- s 2 s s".to_owned());
    assert_table_settles(&cluster, &expected);
}
