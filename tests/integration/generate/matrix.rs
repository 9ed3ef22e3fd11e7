//! What becomes of a generated object, for each sort of rule and each thing that can happen.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Installed, eventually};

/// Rules, and the ConfigMaps that they make. The loose ones do not synchronize.
const COLUMNS: [&str; 5] = ["loose-data", "loose-clone", "data", "clone", "listed"];
const ALL: &str = "configmap loose-data loose-clone data clone listed";
const UNTOUCHED: &str = "1 s 1 s s";

/// What happens, in a namespace of that name, and the values that then stand in each column. `-` is
/// no object, and `?` marks one without a policy's labels.
const ROWS: [(&str, &str); 13] = [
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
    ("orphaned", UNTOUCHED),
];

fn policy(row: &str, columns: &[&str], suffix: &str, value: &str) -> String {
    let rule = |column: &&str| {
        let mut generate = json!({"namespace": row, "synchronize": !column.starts_with("loose"), "orphanDownstreamOnPolicyDelete": row == "orphaned"});
        let sources = format!("{row}-sources");
        let address =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": format!("{column}{suffix}")});
        let parts = match column.trim_start_matches("loose-") {
            "data" => vec![address, json!({"data": {"data": {"v": value}}})],
            "clone" => vec![
                address,
                json!({"clone": {"namespace": sources, "name": "single"}}),
            ],
            _ => vec![
                json!({"cloneList": {"namespace": sources, "kinds": ["v1/ConfigMap"], "selector": {"matchLabels": {"list": format!("a{suffix}")}}}}),
            ],
        };
        generate.as_object_mut().unwrap().extend(
            parts
                .iter()
                .flat_map(|part| part.as_object().unwrap().clone()),
        );
        let resources =
            json!({"kinds": ["ServiceAccount"], "selector": {"matchLabels": {"row": row}}});
        json!({"name": column, "match": {"any": [{"resources": resources}]}, "generate": generate})
    };
    let spec = json!({"rules": Value::from_iter(columns.iter().map(rule))});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": row}, "spec": spec})
    )
}

const FROM_TRIGGER: &str = "{{request.object.metadata.annotations.v}}";

fn object(kind: &str, namespace: &str, name: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: {kind}\nmetadata:\n  namespace: {namespace}\n  name: {name}\n{rest}\n"
    )
}

fn table(cluster: &Installed) -> BTreeMap<&'static str, String> {
    let all = cluster.get("configmaps -A").unwrap();
    let cell = |row: &str, column: &str| {
        let mut objects = all["items"].as_array().unwrap().iter();
        let Some(found) = objects
            .find(|it| it["metadata"]["namespace"] == row && it["metadata"]["name"] == column)
        else {
            return "-".into();
        };
        let mark = if found["metadata"]["labels"]["generate.kyverno.io/policy-name"] == row {
            ""
        } else {
            "?"
        };
        format!("{}{mark}", found["data"]["v"].as_str().unwrap())
    };
    ROWS.iter()
        .map(|(row, _)| (*row, COLUMNS.map(|column| cell(row, column)).join(" ")))
        .collect()
}

fn await_table(cluster: &Installed, wanted: &BTreeMap<&str, String>) {
    let mut last = BTreeMap::new();
    eventually("the table", || {
        let found = table(cluster);
        if found != std::mem::replace(&mut last, found.clone()) {
            eprintln!(
                "differs: {:?}",
                Vec::from_iter(found.iter().filter(|(row, cells)| wanted[*row] != **cells))
            );
        }
        (found == *wanted).then_some(())
    });
}

fn prepare() -> Installed {
    let cluster = Installed::with("");
    let each = |text: &dyn Fn(&str) -> String| ROWS.map(|(row, _)| text(row)).concat();
    let environment = |row: &str| {
        let sources = &format!("{row}-sources");
        [
            object("Namespace", "", row, ""),
            object("Namespace", "", sources, ""),
            object("ConfigMap", sources, "single", "data: {v: s}"),
            object(
                "ConfigMap",
                sources,
                "listed",
                "  labels: {list: a}\ndata: {v: s}",
            ),
        ]
        .concat()
    };
    cluster
        .apply(
            &(each(&environment)
                + &COLUMNS
                    .map(|name| object("ConfigMap", "existed", name, "data: {v: own}"))
                    .concat()),
        )
        .ok();
    cluster.enact(&each(&|row| policy(row, &COLUMNS, "", FROM_TRIGGER)));
    cluster
        .apply(&each(&|row| {
            object(
                "ServiceAccount",
                row,
                "trigger",
                &format!("  labels: {{row: {row}}}\n  annotations: {{v: '1'}}"),
            )
        }))
        .ok();
    await_table(
        &cluster,
        &ROWS
            .map(|(row, cells)| (row, if row == "existed" { cells } else { UNTOUCHED }.into()))
            .into(),
    );
    eventually("the UpdateRequests to go", || {
        cluster
            .names("updaterequests -n lintel")
            .is_empty()
            .then_some(())
    });
    cluster
}

fn disturb(cluster: &Installed) {
    let commands = [
        format!(r#"patch {ALL} -n modified -p {{"data":{{"v":"x"}}}}"#),
        format!("delete {ALL} -n deleted"),
        r#"patch configmap single listed -n source-modified-sources -p {"data":{"v":"t"}}"#.into(),
        "delete configmap single listed -n source-deleted-sources".into(),
        "delete configmap loose-data -n trigger-updated".into(),
        "annotate serviceaccount trigger -n trigger-updated --overwrite v=2".into(),
        "label serviceaccount trigger -n trigger-unmatched row-".into(),
        "delete serviceaccount trigger -n trigger-deleted".into(),
        "delete clusterpolicy policy-deleted orphaned".into(),
    ];
    for command in commands.iter() {
        drop(cluster.kubectl(command).ok());
    }
    let edits = [
        policy("data-edited", &COLUMNS, "", "e"),
        policy("target-edited", &COLUMNS, "-new", FROM_TRIGGER),
        policy("rules-removed", &["loose-clone"], "", FROM_TRIGGER),
    ];
    cluster.apply(&edits.concat()).ok();
}

/// What is to stay as it is shows that only once all else has been done.
fn check(cluster: &Installed, wanted: &BTreeMap<&str, String>) {
    await_table(cluster, wanted);
    cluster.kubectl("delete configmap data -n existed").ok();
    cluster.awaits("configmap data -n existed", "/data/v", json!("1"));
    assert_eq!(table(cluster), *wanted);
}

#[test]
fn every_cell_holds() {
    let cluster = prepare();
    disturb(&cluster);
    check(
        &cluster,
        &ROWS.map(|(row, cells)| (row, cells.into())).into(),
    );
}

#[test]
fn every_cell_holds_for_what_happened_while_lintel_was_down() {
    let cluster = prepare();
    cluster.while_down(|| disturb(&cluster));
    let mut wanted = BTreeMap::from(ROWS.map(|(row, cells)| (row, cells.to_owned())));
    // Only a request runs a rule that does not synchronize.
    wanted.insert("trigger-updated", "- s 2 s s".into());
    check(&cluster, &wanted);
}
